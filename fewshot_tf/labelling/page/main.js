// What each key and button does, and when the page is drawn.

import { allClasses, classNumbered, NONE_OF_THEM } from "./classes.js";
import { $, counted, pictureUrl, toast } from "./dom.js";
import { openEditor } from "./editor.js";
import { drawFinish, openFinish } from "./finish.js";
import { drawFrame } from "./frame.js";
import { drawGrid, measure, move, resize, select, toggle } from "./grid.js";
import { listenToKeys } from "./keys.js";
import { drawMap, moveLens, openUnderLens, resizeLens } from "./map.js";
import { openPalette } from "./palette.js";
import { onChange, state, watch } from "./server.js";
import { acceptable, label, load, refresh, sheet, show, takeStep, targets, turn } from "./sheet.js";
import { drawViewer, isViewing, openViewer, toggleHeat } from "./viewer.js";
import { addressOf, currentView, go, VIEWS } from "./views.js";

const isMap = () => sheet.view.kind === "map";

/** `labelOf` gives a card's label; undefined leaves it as it is. */
function labelEach(cards, labelOf, newClass) {
  const pairs = cards.map((card) => [card.id, labelOf(card)]).filter(([, own]) => own !== undefined);
  label(Object.fromEntries(pairs), newClass);
}

function labelAs(name) {
  labelEach(targets(), () => name);
  if (!isViewing()) focusStage();
}

function chooseLabel() {
  const cards = targets();
  if (!cards.length) return;
  openPalette({
    title: `Label ${cards.length === 1 ? "this picture" : counted(cards.length, "picture")} as`,
    picture: pictureUrl(cards[0].id),
    first: cards[0].guess?.label,
    choose: (name, isNew) => labelEach(cards, () => name, isNew ? name : undefined),
  });
}

function stepThroughClasses(by) {
  const classes = allClasses();
  const place = classes.findIndex((one) => one.number === sheet.view.own?.number);
  if (classes.length) go(addressOf(classes.at((Math.max(place, -Math.max(by, 0)) + by) % classes.length)));
}

const moving = (across, down) => (event) =>
  isMap() ? moveLens(across, down) : move(across, down, event.shiftKey && !isViewing());
const undoing = (way, word) => () =>
  takeStep(
    () => state.summary[way] && { do: way, number: state.summary[way].number },
    (title) => `${word}: ${title}`,
  );
const resizing = (by) => () => {
  if (isMap()) return resizeLens(by);
  resize(by);
  measure();
  load();
};

const ACTIONS = {
  ...Object.fromEntries(
    Object.keys(VIEWS)
      .filter((kind) => VIEWS[kind].key)
      .map((kind) => [kind, () => go(kind)]),
  ),
  left: moving(-1, 0),
  right: moving(1, 0),
  up: moving(0, -1),
  down: moving(0, 1),
  toggle: () => (isViewing() ? $("#viewer").close() : toggle()),
  selectAll: () => isViewing() || select(sheet.cards),
  selectNone: () => select([]),
  choose: chooseLabel,
  accept() {
    if (isMap()) return openUnderLens();
    labelEach(targets(), (card) =>
      card.label === null ? card.guess?.label : (card.doubt?.looks_like ?? undefined),
    );
  },
  acceptAll: () => isViewing() || sheet.isLoading || labelEach(acceptable(), (card) => card.guess.label),
  none: () => labelAs(NONE_OF_THEM),
  clear: () => labelEach(targets(), (card) => (card.label === null ? undefined : null)),
  undo: undoing("undo", "Undone"),
  redo: undoing("redo", "Redone"),
  next: () => turn(true),
  previous: () => turn(false),
  reload: () => load(),
  smaller: resizing(-1),
  larger: resizing(1),
  view: () => (isViewing() ? $("#viewer").close() : openViewer()),
  heat: toggleHeat,
  findClass: () =>
    openPalette({
      title: "Go to",
      mayMake: false,
      choose: (name) => go(addressOf(allClasses().find((one) => one.name === name))),
    }),
  nextClass: () => stepThroughClasses(1),
  previousClass: () => stepThroughClasses(-1),
  otherTab: () =>
    sheet.view.own && go(`${sheet.view.kind === "given" ? "guessed" : "given"}/${sheet.view.own.number}`),
  edit: () => (sheet.view.own ? openEditor(sheet.view.own) : toast("Go to a class first, with C or J.")),
  newClass: () =>
    openPalette({
      title: "New class",
      mayFind: false,
      choose: (name) => takeStep(() => ({ do: "add", class: name })),
    }),
  finish: openFinish,
  help: () => $("#help").showModal(),
};

function focusStage() {
  (isMap() ? $("#map canvas") : $("#grid")).focus();
}

function showCurrentView() {
  if (!state.summary) return;
  $("#viewer").close();
  sheet.view = currentView();
  history.replaceState(null, "", `#${sheet.view.address}`);
  drawFrame(labelAs); // the tools and the dock decide how much room is left
  measure();
  show(sheet.view);
  focusStage();
  $("#classes [aria-current]")?.scrollIntoView({ block: "nearest" });
}

sheet.onChange = () => {
  drawFrame(labelAs);
  drawMap(isMap());
  drawGrid(openViewer);
  drawViewer(labelAs);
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
addEventListener("resize", () => {
  if (!sheet.view) return;
  measure();
  sheet.onChange();
});
addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.hasAttribute("data-close")) button.closest("dialog").close();
  if (!button?.dataset.action || !sheet.view) return;
  // After a click, Enter should accept a guess, and not press the button again.
  if (event.detail) isViewing() ? $("#viewer").focus() : focusStage();
  ACTIONS[button.dataset.action](event);
});
listenToKeys(
  (action, event) => sheet.view && ACTIONS[action](event),
  (number) => sheet.view && classNumbered(number) && labelAs(classNumbered(number).name),
);
watch();
