// What each key and button does, and when the page is drawn.

import { allClasses, classNamed, classWithKey, NONE_OF_THEM } from "./classes.js";
import { $ } from "./dom.js";
import { openEditor } from "./editor.js";
import { drawFinish, openFinish } from "./finish.js";
import { drawFrame } from "./frame.js";
import { drawGrid, measure, move, resize, select, toggle } from "./grid.js";
import { listenToKeys } from "./keys.js";
import { drawMap, moveLens, openUnderLens, pointOut, resizeLens } from "./map.js";
import { openPalette } from "./palette.js";
import { onChange, state, watch } from "./server.js";
import { load, refresh, sheet, show, turnBack, turnForward } from "./sheet.js";
import { acceptAll, agree, changeClass, chooseLabel, clearLabels, labelAs, retrace } from "./steps.js";
import { closeViewer, drawViewer, isViewing, openViewer, toggleHeat } from "./viewer.js";
import { addressOf, currentView, go } from "./views.js";

const isMap = () => sheet.view.kind === "map";

function moveCursor(across, down, event) {
  if (isMap()) moveLens(across, down);
  else move(across, down, event.shiftKey && !isViewing());
}

function zoom(by) {
  if (isMap()) return resizeLens(by);
  resize(by);
  measure();
  load();
}

function findClass(title, then) {
  openPalette({ title, mayMake: false, choose: (name) => then(classNamed(name)) });
}

function stepThroughClasses(by) {
  const classes = allClasses();
  if (!classes.length) return;
  const place = classes.findIndex(({ number }) => number === sheet.view.pictureClass?.number);
  const first = by > 0 ? 0 : -1;
  go(addressOf(classes.at(place < 0 ? first : (place + by) % classes.length)));
}

function showOnMap() {
  if (!isMap()) pointOut(sheet.cards[sheet.cursor]?.id);
  go("map");
}

function switchTab() {
  const { kind, pictureClass } = sheet.view;
  if (pictureClass) go(`${kind === "given" ? "guessed" : "given"}/${pictureClass.number}`);
}

function editClass() {
  const pictureClass = sheet.view?.pictureClass;
  if (pictureClass) openEditor(pictureClass);
  else findClass("Change which class?", openEditor);
}

/** A name follows these keys, so their boxes open at any time. Otherwise its letters would run as keys. */
const TYPING_ACTIONS = {
  choose: chooseLabel,
  edit: editClass,
  findClass: () => findClass("Go to", (pictureClass) => go(addressOf(pictureClass))),
  newClass: () =>
    openPalette({ title: "New class", mayFind: false, choose: (name) => changeClass({ do: "add", class: name }) }),
};

const ACTIONS = {
  suggested: () => go("suggested"),
  doubtful: () => go("doubtful"),
  unfamiliar: () => go("unfamiliar"),
  all: () => go("all"),
  map: showOnMap,
  left: (event) => moveCursor(-1, 0, event),
  right: (event) => moveCursor(1, 0, event),
  up: (event) => moveCursor(0, -1, event),
  down: (event) => moveCursor(0, 1, event),
  toggle: () => (isViewing() ? closeViewer() : toggle()),
  selectAll: () => isViewing() || select(sheet.cards),
  selectNone: () => select([]),
  accept: () => (isMap() ? openUnderLens() : agree()),
  acceptAll: () => isViewing() || acceptAll(),
  none: () => labelAs(NONE_OF_THEM),
  clear: clearLabels,
  undo: () => retrace("undo"),
  redo: () => retrace("redo"),
  next: turnForward,
  previous: turnBack,
  reload: () => load(),
  smaller: () => zoom(-1),
  larger: () => zoom(1),
  view: () => (isViewing() ? closeViewer() : openViewer()),
  heat: toggleHeat,
  nextClass: () => stepThroughClasses(1),
  previousClass: () => stepThroughClasses(-1),
  otherTab: switchTab,
  finish: openFinish,
  help: () => $("#help").showModal(),
};

function act(action, event) {
  if (action in TYPING_ACTIONS) TYPING_ACTIONS[action]();
  else if (sheet.view) ACTIONS[action](event);
}

function giveClass(key) {
  if (sheet.view && classWithKey(key)) labelAs(classWithKey(key).name);
}

function focusStage() {
  if (isViewing()) $("#viewer").focus();
  else $(isMap() ? "#map canvas" : "#grid").focus();
}

function showCurrentView() {
  if (!state.summary) return;
  closeViewer();
  show(currentView());
  history.replaceState(null, "", `#${sheet.view.address}`);
  measure(); // now that the view's tools are drawn, and before its cards are fetched
  focusStage();
  $("#classes [aria-current]")?.scrollIntoView({ block: "nearest" });
}

sheet.onChange = () => {
  drawFrame();
  drawMap(isMap());
  drawGrid(openViewer);
  drawViewer();
  drawFinish();
};

onChange(() => {
  const view = currentView();
  if (view.address !== sheet.view?.address) return showCurrentView(); // the first, or its class has gone
  Object.assign(sheet.view, view);
  sheet.onChange();
  refresh();
});

addEventListener("hashchange", showCurrentView);
new ResizeObserver(() => {
  if (!sheet.view) return;
  measure();
  drawGrid(openViewer);
}).observe($("#stage"));
addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.hasAttribute("data-close")) button.closest("dialog").close();
  if (!sheet.view || !button || button.closest("dialog:not(#viewer)")) return;
  // After a click, Enter should accept a guess, and not press the button again.
  if (event.detail) focusStage();
  if (button.dataset.action) act(button.dataset.action, event);
  else if (button.dataset.label) labelAs(button.dataset.label);
});
listenToKeys(act, giveClass);
watch();
