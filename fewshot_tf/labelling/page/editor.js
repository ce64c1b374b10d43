// Renaming, merging and removing a class.

import { allClasses, classNamed } from "./classes.js";
import { $, element } from "./dom.js";
import { takeStep } from "./sheet.js";
import { go } from "./views.js";

const dialog = $("#editor");
const input = $("#editor input");
let name;

const typed = () => input.value.trim().replace(/\s+/g, " ").normalize("NFC");

export function openEditor(one) {
  input.value = name = one.name;
  $("#editor-title").textContent = `The class ${name}`;
  const others = allClasses().filter((other) => other.name !== name);
  $("#class-names").replaceChildren(...others.map((other) => element("option", { value: other.name })));
  nameTheAction();
  dialog.showModal();
  input.select();
}

function nameTheAction() {
  $("#editor-rename").textContent =
    typed() !== name && classNamed(typed()) ? `Merge into ${typed()}` : "Rename";
}

input.addEventListener("input", nameTheAction);
$("#editor form").addEventListener("submit", async () => {
  const step = { do: "rename", class: name, to: typed() };
  if (step.to === name) return;
  await takeStep(() => step);
  if (classNamed(step.to)) go(`given/${classNamed(step.to).number}`);
});
$("#editor-remove").addEventListener("click", () => {
  const step = { do: "remove", class: name };
  dialog.close();
  takeStep(() => step);
});
