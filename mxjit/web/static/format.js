// Numbers as people read them.

export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Four significant digits. */
export function figure(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(3);
  return size >= 1000 ? count(Math.round(value)) : value.toPrecision(4);
}

/** An error is in the target's units, which may be of any size. The other scores are near 1. */
export function score(metric, value) {
  const isPlain = value != null && Math.abs(value) < 1000 && !["rmse", "mae", "loss"].includes(metric);
  return (isPlain ? value.toFixed(4).replace("-0.0000", "0.0000") : figure(value)).replace(/^-/, "−");
}

export function duration(seconds) {
  const [size, unit] = [
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
  ].find(([each]) => seconds >= each) ?? [1e-9, "ns"];
  return `${count(Number((seconds / size).toPrecision(3)))} ${unit}`;
}

/** Options as they would be typed after `mxjit train`, without the quoting. */
export function flags(options) {
  const spelt = ([name, texts]) => [texts].flat().map((text) => `--${name.replaceAll("_", "-")} ${text}`);
  return Object.entries(options).flatMap(spelt).join(" ");
}

/** The lines of a field that hold something. */
export const lines = (text) => text.split("\n").flatMap((line) => line.trim() || []);

/** Equations would run into each other where only one line is shown. */
export const oneLine = (formula) => lines(formula).join(" ⏎ ");
