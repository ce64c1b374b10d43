// Which class a typed name means.

/** How a class's name relates to what was typed, the closest first. */
const SAME = 0;
const SAME_BUT_FOR_SPELLING = 1; // "granny smith" and "Granny-Smith"
const ALTERNATIVE = 2; // "lake" and "river or lake"
const FRAGMENT = 3; // "pea" and "Peach", "bear" and "polar bear", or "arla" and "Arla-Milk"
const OTHER_CLASS = 4; // "Apple" and "Apple juice", or "ripe" and "unripe"
const UNRELATED = 5;

export const tidied = (text) => text.trim().replace(/\s+/g, " ").normalize("NFC");
const lowered = (text) => text.normalize("NFKC").toLowerCase();
/** Without case, and without what only parts words. A minus sign, or a dash between digits, stays. */
const spelling = (text) => lowered(text).replace(/(?<=[\p{L}\p{M}])[\s_-]+(?=[\p{L}\p{N}])/gu, "");

function wordsOf(text) {
  const spaced = text.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, " ");
  const withoutAccents = lowered(spaced).normalize("NFD").replace(/\p{M}/gu, "");
  return withoutAccents.replace(/[\s_/-]+/g, " ").trim();
}

function relation(name, typed) {
  if (name === typed) return SAME;
  if (spelling(name) === spelling(typed)) return SAME_BUT_FOR_SPELLING;
  const alternatives = name.split(/ or |[,;/|]/i).map((part) => spelling(part.trim()));
  if (alternatives.includes(spelling(typed))) return ALTERNATIVE;
  const words = wordsOf(name);
  const typedWords = wordsOf(typed);
  if (lowered(name).startsWith(`${lowered(typed)} `)) return OTHER_CLASS;
  if (` ${words}`.includes(` ${typedWords}`)) return FRAGMENT;
  return words.includes(typedWords) ? OTHER_CLASS : UNRELATED;
}

/**
 * The classes that the typed text may mean (`likely`), and those that merely contain it (`unlikely`).
 * `isClear` unless a person has to choose: among the likely ones, or between them and a new class.
 */
export function matches(classes, typed) {
  const related = classes
    .map((pictureClass) => ({ pictureClass, closeness: relation(pictureClass.name, typed) }))
    .sort((a, b) => a.closeness - b.closeness);
  const those = (test) => related.filter(({ closeness }) => test(closeness)).map((match) => match.pictureClass);
  const likely = those((closeness) => closeness <= FRAGMENT);
  const [best, second] = related.map((match) => match.closeness);
  return {
    likely,
    unlikely: those((closeness) => closeness === OTHER_CLASS),
    isClear: !likely.length || (best < FRAGMENT && best !== second),
  };
}
