// Numbers and names, as people read them.

import { subject } from "./api.js";

export const number = (value) => Math.round(value).toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const short = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const measured = (value) => (Number.isFinite(value) ? String(Number(value.toPrecision(4))) : String(value));

/** Only none and all are shown as 0% and 100%. */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share < 1 && share >= 0.9995) return ">99.9%";
  return share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
}

/** Without the folder that all the corpus's sources share, or without any where that is not known. */
export function fileName(path, corpus) {
  const { folder } = subject.corpora[corpus];
  return path.startsWith(folder) ? path.slice(folder.length) : path.split("/").at(-1);
}

export function place({ path, line, item }, corpus) {
  const name = corpus === undefined ? path : fileName(path, corpus);
  return name + (line ? `:${line}` : "") + (item ? ` (item ${item})` : "");
}
