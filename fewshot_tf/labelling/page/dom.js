// Making elements. Text only ever becomes text nodes, so a name cannot be markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) made[name] = value;
    else if (name.startsWith("--")) made.style.setProperty(name, value);
    else if (value !== null && value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

const drawnFrom = new WeakMap();

/** Redraws only when `data` has changed, and keeps the focus at its place among the children. */
export function draw(parent, data, makeChildren) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  const focused = [...parent.children].indexOf(document.activeElement);
  parent.replaceChildren(...makeChildren().filter(Boolean));
  parent.children[focused]?.focus();
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun, plural = `${noun}s`) =>
  `${number(count)} ${count === 1 ? noun : plural}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const nameOf = (text) => element("span", { class: "name", title: text }, text);
export const pictureUrl = (id, size = "small") => `pictures/${id}/${size}`;

let toastTimer;

export function toast(text, isAlarm = false) {
  const box = $("#toast");
  box.textContent = $("#spoken").textContent = text;
  box.classList.toggle("alarm", isAlarm);
  box.togglePopover(false); // shown anew, it lies above any open dialog
  box.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.togglePopover(false), isAlarm ? 6000 : 1800);
}
