// The views, and which of them the address names.

import { classNumbered } from "./classes.js";

export const VIEWS = {
  suggested: {
    title: "Suggested",
    key: "S",
    hint: "The pictures that teach the classifier most. More follow when these are labelled.",
    empty: ["Nothing is left to suggest", "Press F to save the classifier and the labels."],
  },
  map: {
    title: "Map",
    key: "M",
    hint: "Like pictures lie together. Point or use the arrow keys, scroll to size the lens, and click or press Enter to label.",
  },
  doubtful: {
    title: "Doubtful",
    key: "D",
    hint: "Your labels that the other labels speak against. Give the right class, or press Enter to keep the label.",
    empty: ["No label looks wrong", "A slip shows up here once its class has a few examples."],
  },
  unfamiliar: {
    title: "Unfamiliar",
    key: "U",
    hint: "Pictures that are unlike every class so far, the strangest first. A new class may be among them.",
    empty: ["No picture looks unfamiliar", "Pictures that fit none of the classes gather here."],
  },
  all: {
    title: "All pictures",
    key: "G",
    hint: "In the order of their names.",
    empty: ["The folder has no pictures"],
  },
  none: {
    title: "None of them",
    hint: "Pictures that you have set aside. The classifier does not learn from them.",
    empty: ["Nothing is set aside", "Press X on a picture that belongs to no class."],
    isOptional: true,
  },
  unreadable: {
    title: "Unreadable",
    hint: "Files that cannot be read as pictures.",
    empty: ["Every file can be read"],
    isOptional: true,
  },
  guessed: {
    hint: "Guessed to be of this class, the least sure first. Correct the wrong ones, and accept the rest.",
    empty: ["No guesses to check", "Press T for the pictures that you have labelled."],
  },
  given: {
    hint: "Labelled by you, the least typical first.",
    empty: ["No picture has this label yet"],
  },
  lens: { title: "From the map", hint: "The pictures that were under the lens. M goes back." },
};

let idsInLens = [];

export function openLens(ids) {
  idsInLens = ids;
  go("lens");
}

/** A view has a `kind`. That of a class also has its `pictureClass`, and that of the lens its `ids`. */
export function currentView() {
  const [kind, number] = location.hash.slice(1).split("/");
  if (kind === "guessed" || kind === "given") {
    const pictureClass = classNumbered(Number(number));
    const address = `${kind}/${number}`;
    if (pictureClass) return { ...VIEWS[kind], kind, address, pictureClass, title: pictureClass.name };
  } else if (Object.hasOwn(VIEWS, kind) && (kind !== "lens" || idsInLens.length)) {
    return { ...VIEWS[kind], kind, address: kind, ids: kind === "lens" ? idsInLens : null };
  }
  return { ...VIEWS.suggested, kind: "suggested", address: "suggested" };
}

export function go(address) {
  if (location.hash !== `#${address}`) history.pushState(null, "", `#${address}`);
  dispatchEvent(new Event("hashchange")); // at once, so that the next key finds the new view
}

/** A class opens on its guesses, unless it has only labels. */
export function addressOf({ number, given, guessed }) {
  return `${guessed || !given ? "guessed" : "given"}/${number}`;
}
