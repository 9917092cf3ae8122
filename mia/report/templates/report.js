// Elements that overflow horizontally get the class `wide`, which shows a scroll hint.
// `--pinned-width` is the width of a table's first column, which covers the cells that scroll.
const overflowObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    requestAnimationFrame(() => {
      target.classList.toggle("wide", target.scrollWidth > target.clientWidth + 1);
      target.style.setProperty("--pinned-width", `${target.querySelector("th")?.offsetWidth ?? 0}px`);
    });
  }
});

selectAll(".scroll, .drawing").forEach((element) => overflowObserver.observe(element));
selectAll("figure:not(#bibtex)").forEach(addDownloadButtons);
selectAll("#bibtex").forEach(addBibtexButtons);
selectAll(".matrix").forEach(initializeMatrix);
// The order matters: a cell can take the focus only after its setup is shown.
initializeSetupSwitches();
initializeSectionLinks();
selectAll(".explorer").forEach(initializeExplorer);
initializeEvidenceDialog();
addEventListener("popstate", restoreView);
restoreView();
