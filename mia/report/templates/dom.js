"use strict";

// Data is inserted through `textContent`, never parsed as HTML.
function createElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function createButton(text, handleClick) {
  const button = Object.assign(createElement("button", text), { type: "button" });
  button.addEventListener("click", () => handleClick(button));
  return button;
}

function selectAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}
