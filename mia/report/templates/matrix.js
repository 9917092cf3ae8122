const ARROW_KEY_OFFSETS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function fillEvidenceDialog(dialog, [title, entry, ...lines]) {
  const parts = lines.map(([status, label, sentence]) => {
    const line = createElement("p");
    if (label) line.append(createElement("span", `\u00a0${label}\u00a0`, status), " ");
    line.append(sentence);
    return line;
  });
  if (entry) {
    parts.push(document.getElementById(entry).cloneNode(true));
    parts.at(-1).removeAttribute("id");
  }
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("div").replaceChildren(...parts);
}

function getCellPosition(button) {
  return [button.closest("tr").sectionRowIndex, button.closest("td").cellIndex];
}

// The state's `cell` is "row-column" in the matrix that its `section` names.
function findOpenCellButton(state) {
  const buttons = findSection(state)?.querySelectorAll("[data-evidence]") ?? [];
  return [...buttons].find((button) => getCellPosition(button).join("-") === state.get("cell"));
}

function initializeEvidenceDialog() {
  const dialog = document.querySelector("dialog");
  const values = JSON.parse(document.getElementById("evidence-values").textContent);
  viewRenderers.push((state) => {
    const button = findOpenCellButton(state);
    if (!button) return dialog.close();
    fillEvidenceDialog(dialog, JSON.parse(button.dataset.evidence).map((index) => values[index]));
    // Closing the dialog returns the focus to this button.
    button.focus();
    dialog.showModal();
  });
  dialog.addEventListener("close", () => {
    if (!dialog.open && readViewState().has("cell")) updateViewState({ cell: null });
  });
}

function findAdjacentButton(button, [rowOffset, columnOffset]) {
  const rows = button.closest("tbody").rows;
  let [row, column] = getCellPosition(button);
  for (;;) {
    const cell = rows[(row += rowOffset)]?.cells[(column += columnOffset)];
    if (!cell || cell.querySelector("button")) return cell?.querySelector("button");
  }
}

// A matrix is one stop for the Tab key, however many cells it has.
function initializeMatrix(matrix) {
  const buttons = selectAll("[data-evidence]", matrix);
  const setTabStop = (activeButton) => buttons.forEach((button) => (button.tabIndex = button === activeButton ? 0 : -1));
  setTabStop(buttons[0]);
  for (const button of buttons) {
    button.addEventListener("focus", () => {
      setTabStop(button);
      // Unlike the scrolling that focus causes, this also reveals a partly covered button.
      if (button.matches(":focus-visible")) button.scrollIntoView({ block: "nearest", inline: "nearest" });
    });
    button.addEventListener("click", () => updateViewState({ ...getViewStateFor(matrix), cell: getCellPosition(button).join("-") }));
    button.addEventListener("keydown", (event) => {
      // Alt with an arrow key is the browser's Back or Forward.
      if (!(event.key in ARROW_KEY_OFFSETS) || event.altKey || event.metaKey) return;
      event.preventDefault();
      findAdjacentButton(button, ARROW_KEY_OFFSETS[event.key])?.focus();
    });
  }
}
