// Renaming, merging and removing a class, and giving it a key.

import { allClasses, classNamed, classWithKey, KEYS } from "./classes.js";
import { $, element } from "./dom.js";
import { tidied } from "./matching.js";
import { changeClass } from "./steps.js";
import { go } from "./views.js";

const dialog = $("#editor");
const nameInput = $("#editor input");
const keyInput = $("#editor select");
let edited;

export function openEditor(pictureClass) {
  edited = pictureClass;
  $("#editor-title").textContent = `The class ${edited.name}`;
  const others = allClasses().filter(({ name }) => name !== edited.name);
  $("#class-names").replaceChildren(...others.map(({ name }) => element("option", { value: name })));
  keyInput.replaceChildren(element("option", { value: "" }, "None"), ...KEYS.map(keyOption));
  nameInput.value = edited.name;
  keyInput.value = edited.key ?? "";
  nameTheAction();
  dialog.showModal();
  nameInput.select();
}

function keyOption(key) {
  const holder = classWithKey(key);
  const isTaken = holder && holder.name !== edited.name;
  return element("option", { value: key }, isTaken ? `${key} (now ${holder.name})` : key);
}

function nameTheAction() {
  const name = tidied(nameInput.value);
  const merges = name !== edited.name && classNamed(name);
  $("#editor-save").textContent = merges ? `Merge into ${name}` : "Save";
}

async function save() {
  const { name: oldName, key: oldKey } = edited;
  const name = tidied(nameInput.value);
  const key = keyInput.value || null;
  const merges = name !== oldName && classNamed(name);
  if (name !== oldName && !(await changeClass({ do: "rename", class: oldName, to: name }))) return;
  if (key !== oldKey) await changeClass({ do: "key", class: name, key });
  if (merges) go(`given/${merges.number}`);
}

nameInput.addEventListener("input", nameTheAction);
$("#editor form").addEventListener("submit", save);
$("#editor-remove").addEventListener("click", () => {
  dialog.close();
  changeClass({ do: "remove", class: edited.name });
});
