// Finds the characters that draw nothing or reorder their neighbours, and writes them as escapes.

const UNSEEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{16fe4}\u{1d159}]/u;
// Ordinary text has these: spaces, and the joiners of emoji and of Arabic and Indic scripts.
const ORDINARY =
  /[\n\t \u00a0\u202f\u3000]|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}\u0600-\u0dff]\ufe0f?)[\u200c\u200d]|(?<=\p{Extended_Pictographic})\ufe0f/u;
const HIDDEN = new RegExp(`((?:(?!${ORDINARY.source})${UNSEEN.source})+)`, "u");
const PLAIN = /^[\x20-\x7e\n\t]*$/;

/** Splits text into parts. Those at odd places are the escapes of hidden characters. */
export function pieces(text) {
  if (PLAIN.test(text)) return [text];
  return text.split(HIDDEN).map((piece, index) => (index % 2 ? escape(piece) : piece));
}

export function visible(text) {
  return pieces(text).join("");
}

function escape(run) {
  return run.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
