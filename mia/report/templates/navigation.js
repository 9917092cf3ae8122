// The URL fragment holds the view state: `section`, `setup`, `cell`, and each toggle that differs
// from the paper reading. A fragment without "=" is a plain anchor.
const viewRenderers = [];

function readViewState() {
  const fragment = location.hash.slice(1);
  return new URLSearchParams(fragment && !fragment.includes("=") ? { section: fragment } : fragment);
}

// Adds a history entry. A key of `changes` whose value is null is removed from the state.
function updateViewState(changes) {
  const state = readViewState();
  const previousFragment = String(state);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) state.delete(key);
    else state.set(key, value);
  }
  if (String(state) !== previousFragment) history.pushState({ isVisited: true }, "", `#${state}`);
  renderView();
}

function renderView() {
  const state = readViewState();
  viewRenderers.forEach((render) => render(state));
}

function findSection(state) {
  return document.getElementById(state.get("section") ?? "");
}

// The browser restores the scroll position of a visited history entry. A new one scrolls to its section.
function restoreView() {
  renderView();
  const section = findSection(readViewState());
  for (let details = section?.closest("details"); details; details = details.parentElement.closest("details")) {
    details.open = true;
  }
  if (history.state?.isVisited) return;
  section?.scrollIntoView();
  history.replaceState({ isVisited: true }, "");
}

// Returns the state that shows `element`: its id, and its setup if it has one.
function getViewStateFor(element) {
  const setup = element.closest("[data-setup]")?.dataset.setup;
  return { section: element.id, ...(setup === undefined ? {} : { setup }) };
}

// Each link to a section keeps the toggles and the setup, also when it is copied.
function initializeSectionLinks() {
  const links = selectAll('a[href^="#"]').map((link) => [link, document.getElementById(link.hash.slice(1))]);
  for (const [link, section] of links) {
    // The browser fires no `popstate` when the fragment is unchanged.
    link.addEventListener("click", () => link.hash === location.hash && section.scrollIntoView());
  }
  viewRenderers.push((state) => {
    for (const [link, section] of links) {
      const linkState = new URLSearchParams({ ...Object.fromEntries(state), ...getViewStateFor(section) });
      linkState.delete("cell");
      link.hash = linkState;
    }
  });
}

function createSetupSwitch(setups) {
  const group = Object.assign(createElement("div", "Setup:", "setup-switch"), { role: "group", ariaLabel: "Setup" });
  for (const setup of setups) {
    const button = createButton(setup, () => {
      const previousTop = group.getBoundingClientRect().top;
      updateViewState({ setup, section: group.id });
      // Sections above the switch change their height.
      scrollBy(0, group.getBoundingClientRect().top - previousTop);
    });
    group.append(Object.assign(button, { value: setup }));
  }
  return group;
}

// One setup is shown at a time. A switch precedes each sequence of the setups' sections.
function initializeSetupSwitches() {
  const sections = selectAll("[data-setup]:not([data-setup] *)");
  const setups = [...new Set(sections.map((section) => section.dataset.setup))];
  if (setups.length < 2) return;
  sections
    .filter((section) => !sections.includes(section.previousElementSibling))
    .forEach((section, index) => section.before(Object.assign(createSetupSwitch(setups), { id: `setups-${index + 1}` })));
  viewRenderers.push((state) => {
    const candidates = [findSection(state)?.closest("[data-setup]")?.dataset.setup, state.get("setup"), setups[0]];
    const selectedSetup = candidates.find((setup) => setups.includes(setup));
    // The links to sections are rendered from this state.
    state.set("setup", selectedSetup);
    sections.forEach((section) => section.classList.toggle("other-setup", section.dataset.setup !== selectedSetup));
    selectAll(".setup-switch button").forEach((button) => (button.ariaPressed = button.value === selectedSetup));
  });
}
