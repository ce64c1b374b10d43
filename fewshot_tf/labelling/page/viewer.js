// The picture at the cursor, large, with the reasons for its guess.

import { caption, classNamed, keyCap, tinted } from "./classes.js";
import { $, draw, element, nameOf, percent, pictureUrl } from "./dom.js";
import { call, state } from "./server.js";
import { sheet } from "./sheet.js";

const HEAT_DELAY = 200; // milliseconds, so that leafing through pictures asks for none
const dialog = $("#viewer");
const heat = $("#viewer-heat");
let showsHeat = true;
let heatUrl, heatTimer, detailsOf;

export const isViewing = () => dialog.open;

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

export function drawViewer(labelAs) {
  const card = sheet.cards[sheet.cursor];
  if (!dialog.open) return;
  if (!card) return void (sheet.isLoading || sheet.saving.size || dialog.close());
  const picture = $("#viewer-picture");
  if (picture.getAttribute("src") !== pictureUrl(card.id, "large")) {
    Object.assign(picture, { src: pictureUrl(card.id, "large"), alt: card.name });
  }
  $("#viewer-name").textContent = card.name;
  $("#viewer-label").replaceChildren(caption(card));
  drawHeat(card);
  const key = `${card.id} ${state.summary.version}`;
  if (detailsOf === key) return;
  if (!detailsOf?.startsWith(card.id)) drawDetails(null, labelAs);
  detailsOf = key;
  call("details", { id: card.id }).then(
    (details) => detailsOf === key && drawDetails(details, labelAs),
    () => {},
  );
}

function drawDetails(details, labelAs) {
  const { likeliest = [], nearest = [] } = details ?? {};
  const bar = ({ label, probability }) => {
    const [one, share] = [classNamed(label), percent(probability)];
    const properties = { "--share": share, onclick: () => labelAs(label) };
    return (
      one &&
      tinted(
        "button",
        one,
        properties,
        keyCap(one),
        nameOf(label),
        element("span", { class: "count" }, share),
      )
    );
  };
  const example = ({ id, name, label }) =>
    tinted(
      "figure",
      classNamed(label),
      { title: name },
      element("img", { src: pictureUrl(id), alt: name }),
      element("figcaption", { class: "name" }, label),
    );
  const otherwise = (text) => [details && element("p", {}, text)];
  draw($("#viewer-likeliest"), details, () =>
    likeliest.length ? likeliest.map(bar) : otherwise("There is no guess yet."),
  );
  draw($("#viewer-nearest"), details, () =>
    nearest.length ? nearest.map(example) : otherwise("There is no example yet."),
  );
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
  image.onerror = () => (words.textContent = "There is no heat map for this picture.");
  image.onload = () => {
    if (image.getAttribute("src").split("&")[0] !== url) return;
    heat.classList.remove("loading");
    words.textContent = `The lit parts speak for ${guess.label}`;
  };
  heatTimer = setTimeout(() => (image.src = `${url}&version=${state.summary.version}`), HEAT_DELAY);
}

dialog.addEventListener("close", () => (heatUrl = detailsOf = null));
