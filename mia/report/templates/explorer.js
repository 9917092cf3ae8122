function createTableRow(title, { cells, contrast }, columnCount) {
  const row = createElement("tr");
  const header = row.appendChild(Object.assign(createElement("th", title, "p"), { scope: "row" }));
  if (contrast) header.append(createElement("small", contrast));
  for (let index = 0; index < columnCount - 1; index++) {
    const [text, detail, status] = cells[index] ?? [];
    const cell = row.appendChild(createElement("td", text, `c ${status ?? ""}`));
    if (detail) cell.append(createElement("small", detail));
  }
  return row;
}

function initializeExplorer(explorer) {
  const data = JSON.parse(explorer.querySelector("script").textContent);
  const selects = selectAll("select", explorer);
  const presets = selectAll("[data-reading]", explorer);
  // A key has a letter per toggle for the index of its value, or "." where any value matches.
  const getOptionLetter = (select) => String.fromCharCode(97 + select.selectedIndex);
  const matchesSelection = (key) => selects.every((select, index) => key[index] === "." || key[index] === getOptionLetter(select));

  function renderTable(table) {
    const { header, subjects } = data[table.dataset.follows];
    const rows = subjects.map(({ title, keys, states }) => {
      const state = states[keys[Object.keys(keys).find(matchesSelection)]] ?? { cells: [["not run"]] };
      for (const [key, d] of Object.entries(state.paths ?? {})) {
        explorer.querySelector(`[data-key="${key}"]`).setAttribute("d", d);
      }
      return createTableRow(title, state, header.length);
    });
    table.tBodies[0].replaceChildren(...rows);
  }

  viewRenderers.push((state) => {
    for (const select of selects) {
      select.value = state.get(select.name);
      // The URL may have no value, or one that only another setup has.
      if (select.selectedIndex < 0) select.value = data.readings.paper[select.name];
    }
    selectAll("[data-key]", explorer).forEach((path) => path.setAttribute("d", ""));
    selectAll("[data-follows]", explorer).forEach(renderTable);
    for (const preset of presets) {
      preset.ariaPressed = selects.every(({ name, value }) => data.readings[preset.dataset.reading][name] === value);
    }
  });

  function setToggles(getValue) {
    const changes = selects.map((select) => [select.name, getValue(select) === data.readings.paper[select.name] ? null : getValue(select)]);
    updateViewState({ ...getViewStateFor(explorer), ...Object.fromEntries(changes) });
  }

  explorer.addEventListener("change", () => setToggles((select) => select.value));
  for (const preset of presets) {
    preset.addEventListener("click", () => setToggles((select) => data.readings[preset.dataset.reading][select.name]));
  }
}
