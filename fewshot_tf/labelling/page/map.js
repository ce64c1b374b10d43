// The map of the heap, with a lens that the pointer or the arrow keys move.

import { classNumbered, hueOf, keyCap, tinted } from "./classes.js";
import { $, counted, draw, element, nameOf, number, pictureUrl } from "./dom.js";
import { call, state } from "./server.js";
import { openLens } from "./views.js";

const MARGIN = 34;
const TILE = 42;
const MOST_TILES = 220;
const MOST_SHOWN = 15;
const PAUSE = 500; // milliseconds between fetches, while the heap is being embedded

const canvas = $("#map canvas");
const ground = document.createElement("canvas");
const lens = { x: 0.5, y: 0.5, radius: 70 };
let points = [];
let tiles = new Map();
/** The picture that is pointed out, and whether the lens has yet to go to it. */
let sought = { id: null, drawsLens: false };
let fetchedVersion, isFetching, isPaintDue;

const onScreen = ({ x, y }) => [
  MARGIN + x * (canvas.clientWidth - 2 * MARGIN),
  MARGIN + y * (canvas.clientHeight - 2 * MARGIN),
];
const colourOf = (point) => (point.number < 0 ? "#8b91a0" : `oklch(60% .15 ${hueOf(point.number)})`);

export function pointOut(id) {
  sought = { id, drawsLens: true };
  repaint();
}

export async function drawMap(isShown) {
  $("#map").hidden = !isShown;
  if (!isShown || isFetching || fetchedVersion === state.summary.version) return;
  isFetching = true;
  fetchedVersion = state.summary.version;
  repaint();
  try {
    points = (await call("map")).points.map(([id, x, y, number, isGiven]) => ({ id, x, y, number, isGiven }));
    repaint();
  } catch {
    fetchedVersion = null;
  }
  setTimeout(() => {
    isFetching = false;
    drawMap(!$("#map").hidden);
  }, PAUSE);
}

function repaint() {
  if (isPaintDue) return;
  isPaintDue = true;
  requestAnimationFrame(() => {
    isPaintDue = false;
    if (!canvas.clientWidth) return;
    paintGround();
    paintLens();
  });
}

/** Pictures that overlap no other. In a large heap they stand farther apart, so that the dots show. */
function chooseTiles() {
  const gap = points.length > 600 ? 2.1 * TILE : TILE + 3;
  const chosen = [];
  const byId = points.toSorted((a, b) => (a.id < b.id ? -1 : 1));
  for (const point of [...points.filter(({ id }) => id === sought.id), ...byId]) {
    const [x, y] = onScreen(point);
    if (chosen.every((other) => Math.abs(other.left - x) > gap || Math.abs(other.top - y) > gap)) {
      chosen.push({ ...point, left: x, top: y });
    }
    if (chosen.length === MOST_TILES) break;
  }
  const newImage = (id) => element("img", { src: pictureUrl(id), onload: repaint });
  tiles = new Map(chosen.map(({ id }) => [id, tiles.get(id) ?? newImage(id)]));
  return chosen;
}

function paintGround() {
  for (const layer of [canvas, ground]) {
    layer.width = canvas.clientWidth * devicePixelRatio;
    layer.height = canvas.clientHeight * devicePixelRatio;
    layer.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
  }
  const pen = ground.getContext("2d");
  const radius = Math.min(5, Math.max(1.8, 150 / Math.sqrt(points.length)));
  for (const point of points) {
    Object.assign(pen, { fillStyle: colourOf(point), globalAlpha: point.isGiven ? 1 : 0.45 });
    pen.beginPath();
    pen.arc(...onScreen(point), point.isGiven ? 1.3 * radius : radius, 0, 2 * Math.PI);
    pen.fill();
  }
  pen.globalAlpha = 1;
  for (const tile of chooseTiles()) {
    const { naturalWidth: width, naturalHeight: height } = tiles.get(tile.id);
    if (!width) continue;
    const side = Math.min(width, height);
    const box = [tile.left - TILE / 2, tile.top - TILE / 2, TILE, TILE];
    pen.save();
    pen.beginPath();
    pen.roundRect(...box, 7);
    pen.clip();
    pen.drawImage(tiles.get(tile.id), (width - side) / 2, (height - side) / 2, side, side, ...box);
    Object.assign(pen, { strokeStyle: colourOf(tile), lineWidth: 5 });
    pen.stroke();
    pen.restore();
  }
}

/** The nearest to its centre first. */
function underLens() {
  const [left, top] = onScreen(lens);
  return points
    .map((point) => {
      const [x, y] = onScreen(point);
      return { point, gap: Math.hypot(x - left, y - top) };
    })
    .filter(({ gap }) => gap <= lens.radius)
    .sort((a, b) => a.gap - b.gap)
    .map(({ point }) => point);
}

function paintLens() {
  const pen = canvas.getContext("2d");
  const soughtPoint = points.find(({ id }) => id === sought.id);
  if (soughtPoint && sought.drawsLens) {
    Object.assign(lens, { x: soughtPoint.x, y: soughtPoint.y });
    sought.drawsLens = false;
  }
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  pen.drawImage(ground, 0, 0, canvas.clientWidth, canvas.clientHeight);
  Object.assign(pen, { fillStyle: "rgb(100 112 235 / 12%)", strokeStyle: "#6470eb", lineWidth: 2 });
  pen.beginPath();
  pen.arc(...onScreen(lens), lens.radius, 0, 2 * Math.PI);
  pen.fill();
  pen.stroke();
  if (soughtPoint) {
    Object.assign(pen, { strokeStyle: "#ffb000", lineWidth: 4 });
    pen.beginPath();
    pen.arc(...onScreen(soughtPoint), 0.8 * TILE, 0, 2 * Math.PI);
    pen.stroke();
  }
  describeLens(underLens());
}

function describeLens(under) {
  $("#lens h2").textContent = points.length ? `${counted(under.length, "picture")} under the lens` : "Drawing the map…";
  const commonest = [...Map.groupBy(under, (point) => classNumbered(point.number))]
    .map(([pictureClass, members]) => ({ pictureClass, count: members.length }))
    .filter(({ pictureClass }) => pictureClass)
    .sort((a, b) => b.count - a.count)
    .slice(0, 3);
  const classRow = ({ pictureClass, count }) => {
    const figure = element("span", { class: "count" }, number(count));
    return tinted("div", pictureClass, {}, keyCap(pictureClass), nameOf(pictureClass.name), figure);
  };
  draw($("#lens .mix"), commonest, () => commonest.map(classRow));
  const ids = under.slice(0, MOST_SHOWN).map((point) => point.id);
  ids.sort((a, b) => (b === sought.id) - (a === sought.id) || a.localeCompare(b));
  const thumbnail = (id) => element("img", { src: pictureUrl(id), alt: "", class: id === sought.id ? "sought" : null });
  draw($("#lens .thumbs"), [ids, sought.id], () => ids.map(thumbnail));
}

export function moveLens(across, down) {
  const within = (value) => Math.min(Math.max(value, 0), 1);
  lens.x = within(lens.x + (across * lens.radius) / 2 / canvas.clientWidth);
  lens.y = within(lens.y + (down * lens.radius) / 2 / canvas.clientHeight);
  paintLens();
}

export function resizeLens(by) {
  lens.radius = Math.min(Math.max(lens.radius * 1.15 ** by, 12), 400);
  paintLens();
}

export function openUnderLens() {
  const ids = underLens().map((point) => point.id);
  if (ids.length) openLens(ids);
}

function follow({ offsetX, offsetY }) {
  lens.x = (offsetX - MARGIN) / (canvas.clientWidth - 2 * MARGIN);
  lens.y = (offsetY - MARGIN) / (canvas.clientHeight - 2 * MARGIN);
  paintLens();
}

canvas.addEventListener("pointermove", follow);
canvas.addEventListener("click", (event) => {
  follow(event);
  openUnderLens();
});
canvas.addEventListener("wheel", (event) => resizeLens(-event.deltaY / 100), { passive: true });
new ResizeObserver(repaint).observe(canvas);
