// The picture at the cursor, large, with the reasons for its guess.

import { caption, classNamed, doubtWords, keyCap, sureness, tinted } from "./classes.js";
import { $, draw, element, nameOf, percent, pictureUrl } from "./dom.js";
import { call, state } from "./server.js";
import { sheet } from "./sheet.js";

const HEAT_DELAY = 200; // milliseconds, so that leafing through pictures asks for none
const dialog = $("#viewer");
const heat = $("#viewer-heat");
let showsHeat = true;
let heatUrl, heatTimer, detailsOf;

export const isViewing = () => dialog.open;
export const closeViewer = () => dialog.close();

export function openViewer() {
  if (!sheet.cards[sheet.cursor]) return;
  dialog.showModal();
  dialog.focus();
  sheet.selected.clear();
  sheet.onChange();
}

export function toggleHeat() {
  showsHeat = !dialog.open || !showsHeat;
  if (dialog.open) sheet.onChange();
  else openViewer();
}

export function drawViewer() {
  if (!dialog.open) return;
  const card = sheet.cards[sheet.cursor];
  if (!card) {
    const mayGetOne = sheet.isLoading || sheet.saving.size;
    if (!mayGetOne) dialog.close();
    return;
  }
  $("#viewer-name").textContent = card.name;
  draw($("#viewer-label"), card, () => [caption(card), ...verdict(card)]);
  if (!dialog.contains(document.activeElement) && !$("dialog[open]:not(#viewer)")) dialog.focus();
  drawPicture(card);
  drawHeat(card);
  fetchDetails(card.id);
}

/** Whether the label is doubted, and what Enter would do. */
function verdict(card) {
  const enterButton = (words) =>
    element("button", { "data-action": "accept" }, nameOf(words), element("kbd", {}, "Enter"));
  if (card.label === null) return card.guess ? [sureness(card), enterButton("Accept this guess")] : [];
  if (!card.doubt) return [];
  const other = card.doubt.looks_like;
  return [
    element("p", { class: "flag" }, `Doubted. ${doubtWords(card.doubt)}.`),
    enterButton(`Keep ${card.label}`),
    other && element("button", { "data-label": other }, nameOf(`Change to ${other}`)),
  ];
}

function drawPicture({ id, name, fault }) {
  const picture = $("#viewer-picture");
  picture.hidden = Boolean(fault);
  $("#viewer-fault").hidden = !fault;
  $("#viewer-fault").textContent = `Cannot be read: ${fault}`;
  if (fault || picture.getAttribute("src") === pictureUrl(id, "large")) return;
  // A browser goes on showing an element's old picture until the new one has come.
  picture.replaceWith(element("img", { id: picture.id, src: pictureUrl(id, "large"), alt: name }));
}

async function fetchDetails(id) {
  const key = `${id} ${state.summary.version}`;
  if (detailsOf === key) return;
  if (!detailsOf?.startsWith(id)) drawDetails(null);
  detailsOf = key;
  const details = await call("details", { id }).catch(() => null);
  if (detailsOf === key) drawDetails(details);
}

function drawDetails(details) {
  const fill = (items, drawItem, otherwise) => {
    if (!details) return [];
    return items.length ? items.map(drawItem) : [element("p", {}, otherwise)];
  };
  draw($("#viewer-likeliest"), details, () => fill(details?.likeliest, classBar, "There is no guess yet."));
  draw($("#viewer-nearest"), details, () => fill(details?.nearest, exampleFigure, "There is no example yet."));
}

function classBar({ label, probability }) {
  const pictureClass = classNamed(label);
  if (!pictureClass) return null;
  const share = percent(probability);
  const properties = { "--share": share, "data-label": label };
  const count = element("span", { class: "count" }, share);
  return tinted("button", pictureClass, properties, keyCap(pictureClass), nameOf(label), count);
}

function exampleFigure({ id, name, label }) {
  const picture = element("img", { src: pictureUrl(id), alt: name });
  const words = element("figcaption", {}, nameOf(label));
  return tinted("figure", classNamed(label), { title: name }, picture, words);
}

function drawHeat({ id, guess }) {
  heat.hidden = !showsHeat || !guess;
  const url = heat.hidden ? null : `${pictureUrl(id, "heat")}?class=${encodeURIComponent(guess.label)}`;
  if (url === heatUrl) return;
  heatUrl = url;
  clearTimeout(heatTimer);
  if (!url) return;
  const [image, words] = heat.children;
  heat.classList.add("loading");
  words.textContent = "Finding what decided…";
  image.onerror = () => {
    words.textContent = "There is no heat map for this picture.";
  };
  image.onload = () => {
    if (image.getAttribute("src").split("&")[0] !== url) return;
    heat.classList.remove("loading");
    words.textContent = `The lit parts speak for ${guess.label}`;
  };
  heatTimer = setTimeout(() => {
    image.src = `${url}&version=${state.summary.version}`;
  }, HEAT_DELAY);
}

dialog.addEventListener("close", () => {
  heatUrl = null;
  detailsOf = null;
});
