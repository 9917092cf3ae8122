#let report = json(bytes(sys.inputs.report))
#let status-colors = json(bytes(sys.inputs.status_colors))
#let muted-color = rgb("#59636e")
#let to-plain-text(spans) = spans.map(span => span.first()).join()

#set document(title: to-plain-text(report.title), date: none)
#set page(paper: "a4", margin: (x: 17mm, y: 19mm), numbering: "1")
#set text(font: "Libertinus Serif", size: 10pt, lang: "en", region: "gb")
#set par(leading: 0.55em, spacing: 0.9em)
#set list(spacing: 0.75em)
#set enum(spacing: 0.75em)
#show raw: set text(size: 0.98em)
// An interval stays on one line.
#show regex("\\[[−+]?[\\d.]+, [−+]?[\\d.]+\\]"): box
#show link: set text(fill: rgb("#084c78"))
#show heading: set block(above: 1.4em, below: 0.7em)

#let render-spans(spans) = for (content, style, url) in spans {
  let styled = if style == "strong" { strong(content) } else if style == "code" { raw(content) } else { content }
  if url != "" { link(url, styled) } else { styled }
}

#let render-caption(spans) = text(size: 8.8pt, fill: rgb("#3d444d"), render-spans(spans))

#let render-cell(node) = {
  let (background-color, text-color) = status-colors.at(node.status, default: (none, "#000000"))
  table.cell(fill: if background-color != none { rgb(background-color) }, {
    text(fill: rgb(text-color), render-spans(node.text))
    if node.detail.len() > 0 {
      linebreak()
      text(size: 7.3pt, fill: if node.status == "reverses" { white } else { muted-color }, render-spans(node.detail))
    }
  })
}

#let render-table(node) = block(breakable: node.rows.len() > 12 or node.align.contains("pp"), above: 1.2em, below: 1.4em, {
  block(sticky: true, below: 0.6em, render-caption(node.caption))
  set text(size: 8.5pt)
  set par(leading: 0.4em)
  set table.cell(breakable: false)
  let alignments = node.align.clusters()
  table(
    columns: alignments.len(),
    align: alignments.map(alignment => horizon + if alignment == "c" { center } else { left }),
    inset: (x: 5pt, y: 3.2pt),
    stroke: (_, row) => (top: if row > 1 { 0.3pt + rgb("#e4e7eb") }),
    table.header(
      table.hline(stroke: 0.8pt),
      ..node.header.map(title => strong(render-spans(title))),
      table.hline(stroke: 0.4pt),
    ),
    ..node.rows.flatten().map(render-cell),
    table.hline(stroke: 0.8pt),
  )
})

#let render-blocks(blocks, level) = for (index, node) in blocks.enumerate() {
  if node.kind == "Section" and node.blocks.len() > 0 {
    if level == 1 and index == blocks.position(sibling => sibling.at("is_appendix", default: false)) {
      pagebreak(weak: true)
    }
    // A folded table needs no heading, as its caption has the same title.
    if not node.folded or node.blocks.first().kind != "Table" {
      heading(level: level, render-spans(node.title))
    }
    render-blocks(node.blocks, level + 1)
    if node.anchor == "findings" {
      block(above: 1.6em, breakable: false, text(size: 9pt, outline(title: none, depth: 1)))
    }
  } else if node.kind == "Paragraph" and node.style == "warning" {
    block(fill: rgb("#fdf3d8"), inset: 7pt, width: 100%, render-spans(node.text))
  } else if node.kind == "Paragraph" {
    par(if node.style == "aside" { render-caption(node.text) } else { render-spans(node.text) })
  } else if node.kind == "ItemList" {
    (if node.numbered { enum } else { list })(..node.items.map(render-spans))
  } else if node.kind == "Table" {
    render-table(node)
  } else if node.kind == "Figure" {
    block(breakable: false, above: 1.2em, below: 1.4em, {
      align(center, image(bytes(node.svg), format: "svg"))
      render-caption(node.caption)
    })
  }
}

#block(text(size: 17pt, weight: "bold", render-spans(report.title)))
#par(text(fill: muted-color, render-spans(report.subtitle)))
#render-blocks(report.blocks, 1)
