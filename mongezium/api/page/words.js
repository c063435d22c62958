// Numbers as people read them. An unknown value is a dash, never a zero.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const UNKNOWN = "–";

export const count = (value) => (value == null ? UNKNOWN : whole.format(value));
// A number and its word stay on one line.
export const counted = (value, word) => `${count(value)}\u00a0${word}`;
export const plural = (value, noun) => counted(value, value === 1 ? noun : `${noun}s`);
export const rate = (value) => (value > 0 && value < 10 ? value.toFixed(1) : count(value));

export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  if (seconds < 10) return `${Math.max(0, seconds).toFixed(1)}\u00a0s`;
  if (seconds < 120) return `${Math.round(seconds)}\u00a0s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}\u00a0min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)}\u00a0h` : `${(seconds / 86400).toFixed(1)}\u00a0days`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
