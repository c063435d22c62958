// One mapping's row, and the details of its feeds.

import { chart, element, fill, meter, notice, say } from "./draw.js";
import { History, isIdle, sum, tightestOplog } from "./history.js";
import { count, counted, duration, plural, rate, size } from "./words.js";

const FEEDS_SHOWN = 50;
const REMARKS_SHOWN = 5;

// From the most to the least in need of attention.
export const CONDITIONS = {
  failed: "bad", stalled: "warn", unassigned: "warn", "catching up": "warn",
  snapshot: "busy", paused: "idle", stopped: "idle", streaming: "good",
};

export function conditionOf({ state, feeds }) {
  if (state !== "RUNNING") return state === "RESTARTING" ? "stalled" : state.toLowerCase();
  if (feeds.some((feed) => feed.phase === "snapshot")) return "snapshot";
  return feeds.some((feed) => feed.phase === "catching_up") ? "catching up" : "streaming";
}

export const lagTone = (lag) => (lag > 60 ? "bad" : lag > 5 ? "warn" : "good");

export function oplogGauge(oplog) {
  if (!oplog?.windowSeconds) return [];
  const share = oplog.headroomSeconds / oplog.windowSeconds;
  // In a young oplog the wait for the next heartbeat is a large share, and no danger.
  const safe = share >= 0.5 || oplog.windowSeconds - oplog.headroomSeconds < 30;
  return [meter(share, safe ? "good" : share < 0.2 ? "bad" : "warn", "Share of the oplog window left")];
}

export class Row {
  history = new History();
  mapping;
  #node;

  matches(text) {
    const names = [this.mapping.name, ...this.mapping.feeds.flatMap((feed) => [feed.namespace, feed.topic])];
    return names.some((name) => name.toLowerCase().includes(text));
  }

  draw() {
    this.#node ??= this.#build();
    const part = (selector) => this.#node.querySelector(selector);
    const { name, state, feeds } = this.mapping;
    const { samples, latest } = this.history;
    const condition = conditionOf(this.mapping);
    const oplog = tightestOplog(feeds);
    say(part(".name"), name);
    say(part(".route"), route(feeds));
    const badge = element("span", `badge ${CONDITIONS[condition]}`, condition);
    fill(part(".state"), [Object.assign(badge, { title: state })]);
    say(part(".lag .value"), duration(latest.lag));
    part(".lag .chart").className = `chart ${isIdle(this.mapping) ? "idle" : lagTone(latest.lag)}`;
    fill(part(".lag .chart"), [chart(samples, "lag", 5, duration)]);
    say(part(".rate .value"), rate(latest.rate));
    fill(part(".rate .chart"), [chart(samples, "rate", 1, rate)]);
    say(part(".headroom .value"), duration(oplog?.headroomSeconds));
    fill(part(".headroom .gauge"), oplogGauge(oplog));
    fill(part(".progress"), progress(feeds));
    fill(part(".remarks"), remarks(this.mapping));
    fill(part(".feeds"), part("details").open ? details(feeds) : []);
    return this.#node;
  }

  #build() {
    const node = document.getElementById("row").content.firstElementChild.cloneNode(true);
    node.querySelector("details").addEventListener("toggle", () => this.draw());
    return node;
  }
}

function route(feeds) {
  const routes = [...new Set(feeds.map((feed) => `${feed.namespace} → ${feed.topic}`))];
  if (routes.length !== 1) return plural(routes.length, "collection");
  return feeds.length > 1 ? `${routes[0]}, in ${feeds.length} slices` : routes[0];
}

function progress(feeds) {
  const open = feeds.map((feed) => feed.snapshot).filter(Boolean);
  if (!open.length) return [];
  const [copied, total] = ["copied", "total"].map((key) => sum(open.map((snapshot) => snapshot[key])));
  const left = Math.max(...feeds.map((feed) => (feed.phase === "snapshot" && feed.snapshot?.secondsLeft) || 0));
  const text = open.every((snapshot) => snapshot.stage === "sweep")
    ? "Snapshot: looking for deleted documents"
    : `Snapshot: ${count(copied)} of about ${count(total)} documents${left ? `, ${duration(left)} left` : ""}`;
  return [meter(total ? copied / total : 0, "busy", "Snapshot progress"), element("span", "", text)];
}

function remarks(mapping) {
  const { feeds } = mapping;
  const found = [mapping, ...feeds]
    .filter(({ error }) => error)
    .map(({ state, error }) => [state === "FAILED" ? "bad" : "warn", error.code, error.cause, error.cure]);
  for (const feed of feeds) {
    if (feed.gap) {
      const { from, to, reason } = feed.gap;
      found.push(["warn", "Gap", `Changes to ${feed.namespace} from ${from} to ${to} were not delivered (${reason}).`]);
    }
    found.push(...feed.notes.map((note) => ["busy", "Note", note]));
  }
  const flaws = { deadLetters: "dead letter", incomplete: "incomplete record", damaged: "damaged record" };
  const totals = Object.entries(flaws).map(([key, noun]) => [sum(feeds.map((feed) => feed[key])), noun]);
  const flawed = totals.filter(([value]) => value).map((each) => plural(...each));
  if (flawed.length) found.push(["warn", "Records", `${flawed.join(", ")}.`]);
  const distinct = [...new Map(found.map((remark) => [remark[2], remark])).values()];
  return shorten(distinct, REMARKS_SHOWN, (remark) => notice(...remark));
}

function details(feeds) {
  if (!feeds.length) return [element("p", "quiet", "This mapping has no feeds.")];
  const troubledFirst = [...feeds].sort((a, b) => Boolean(b.error) - Boolean(a.error));
  return shorten(troubledFirst, FEEDS_SHOWN, (feed) => {
    const { c, u, d, r } = feed.records;
    const facts = {
      Collection: feed.namespace + (feed.slice ? `, slice ${feed.slice}` : ""),
      Topic: feed.topic,
      Phase: feed.phase.replace("_", " "),
      Worker: feed.worker ?? "none",
      "Cursor group": feed.group,
      Lag: duration(feed.lagSeconds),
      "Last commit": feed.lastCommitAgeSeconds == null ? "none" : `${duration(feed.lastCommitAgeSeconds)} ago`,
      Position: feed.position?.time ?? "none",
      Records: [counted(c, "created"), counted(u, "updated"), counted(d, "deleted"), counted(r, "read")].join(", "),
      Sent: size(sum(Object.values(feed.bytes))),
      "Replication lag": duration(feed.oplog?.replicationLagSeconds),
      "Last error": feed.lastError ? `${feed.lastError.code} at ${feed.lastError.at}` : "none",
    };
    const fact = ([term, value]) => element("div", "", element("dt", "", term), element("dd", "", value));
    return element("dl", "", ...Object.entries(facts).map(fact));
  });
}

function shorten(items, limit, draw) {
  const rest = items.length > limit ? [element("p", "quiet", `And ${count(items.length - limit)} more in /status.`)] : [];
  return [...items.slice(0, limit).map(draw), ...rest];
}
