// Labelling, by keyboard or pointer, on the queue and on a clip's own page.

import { play, post, say, stop } from "./page.js";

const LABELS = { 1: "normal", 2: "rare", 3: "anomaly" };
const UNDO_STEPS = 50;

const clips = [...document.querySelectorAll(".clip")];
const reviewing = document.querySelector(".queue")?.dataset.show === "open";
const alone = Boolean(document.querySelector(".whole"));
const byId = (id) => clips.find((clip) => clip.dataset.id === id);
const noteOf = (clip) => clip.querySelector(".note");
const recall = (name) => JSON.parse(sessionStorage.getItem(name));
const remember = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));

let current;
let listening = recall("listening"); // Once a clip has been played, moving on plays the next.
let saving = Promise.resolve();
let unsaved = 0;

function select(clip, { quietly = false } = {}) {
  if (!clip) return;
  current?.classList.remove("current");
  current = clip;
  clip.classList.add("current");
  if (clip.matches(".row")) remember("current", clip.dataset.id);
  clip.querySelector("audio")?.setAttribute("preload", "auto");
  if (quietly) return;
  clip.focus({ preventScroll: true });
  clip.scrollIntoView({ block: "nearest" });
  stop();
  if (listening) play(clip.querySelector(".player"), 0);
}

function show({ id, label, note }) {
  const clip = byId(id);
  if (!clip) return;
  clip.dataset.label = label ?? "";
  if (note !== undefined) noteOf(clip).value = note;
  for (const button of clip.querySelectorAll(".choices button")) {
    button.setAttribute("aria-pressed", button.value === label);
  }
  if (!reviewing) return;
  const section = clip.closest(".queue");
  const count = section.querySelector(".count");
  const done = section.querySelectorAll('.clip:not([data-label=""])').length;
  count.textContent = (count.dataset.total - done).toLocaleString("en");
}

/** Requests go one at a time and in order, however fast the keys come. */
function inTurn(request, onFailure) {
  unsaved += 1;
  saving = saving
    .then(request)
    .catch((error) => {
      onFailure?.();
      say(`Not saved: ${error.message}`, { failed: true });
    })
    .finally(() => (unsaved -= 1));
}

function save(clip, label, incident = false) {
  const { id, label: before } = clip.dataset;
  const note = noteOf(clip).value;
  show({ id, label });
  inTurn(
    async () => {
      const undoing = await post("/labels", { verdicts: [{ id, label, note }], incident });
      remember("undo", [...(recall("undo") ?? []), undoing].slice(-UNDO_STEPS));
      for (const other of undoing) show({ id: other.id, label });
      const name = clip.querySelector(`button[value=${label}]`).lastChild.textContent.trim();
      say(undoing.length > 1 ? `${name}: ${undoing.length} clips` : name, { undo });
      if (reviewing && unsaved === 1 && clips.every((c) => c.dataset.label)) setTimeout(refill);
    },
    () => {
      show({ id, label: before });
      select(clip);
    },
  );
}

function refill() {
  if (!unsaved) location.reload();
}

function label(clip, value, incident) {
  save(clip, value, incident);
  const at = clips.indexOf(clip);
  const onward = [...clips.slice(at + 1), ...(reviewing ? clips.slice(0, at) : [])];
  const next = onward.find((other) => !reviewing || !other.dataset.label);
  if (next || !reviewing) return select(next);
  // The next rows are on their way, and a key meant for them must not change this one.
  clip.classList.remove("current");
  current = undefined;
}

function undo() {
  inTurn(async () => {
    const steps = recall("undo") ?? [];
    const verdicts = steps.at(-1);
    if (!verdicts) return say("Nothing to undo");
    await post("/labels", { verdicts });
    remember("undo", steps.slice(0, -1));
    verdicts.forEach(show);
    say("Undone");
    const { id } = verdicts[0];
    if (byId(id)) return select(byId(id));
    remember("current", id);
    if (!alone) setTimeout(refill);
  });
}

function listen(player, share) {
  play(player, share);
  remember("listening", (listening = player?.querySelector("audio")?.paused === false));
}

const step = (by) => select(clips[clips.indexOf(current) + by]);
const leave = (address) => address && saving.then(() => location.assign(address));
const ownPlayer = () => current?.querySelector(".player");
const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  " ": () => listen(ownPlayer()),
  o: () => listen(ownPlayer(), Number(ownPlayer()?.dataset.oddest)),
  c: () => play(document.querySelector(".comparison .player")),
  n: () => current && noteOf(current).focus(),
  u: undo,
  enter: () => leave(current?.querySelector(".open")?.href),
  escape: () => alone && leave(recall("queue") ?? "/"),
};
if (!alone) Object.assign(KEYS, { arrowdown: KEYS.j, arrowup: KEYS.k });

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches(".note") && ["enter", "escape"].includes(key)) return target.closest(".clip").focus();
  if (target.matches("input, select")) return;
  if (target.matches("a, button, summary, audio") && [" ", "enter"].includes(key)) return;
  const chosen = LABELS[key] ?? LABELS[event.code.replace("Digit", "")];
  if (!chosen && !KEYS[key]) return;
  event.preventDefault();
  // A key held down must not label, or unlabel, clip after clip.
  if (event.repeat && (chosen || key === "u")) return;
  // Some keyboards need Shift to type a digit at all.
  if (chosen) return current && label(current, chosen, event.shiftKey && !/\d/.test(key));
  KEYS[key]();
});

for (const clip of clips) {
  clip.addEventListener("focusin", () => select(clip, { quietly: true }));
  noteOf(clip).addEventListener("change", () => {
    if (clip.dataset.label) save(clip, clip.dataset.label);
    else say("The note is saved with the clip's label");
  });
  for (const button of clip.querySelectorAll(".choices button")) {
    button.addEventListener("click", (event) => label(clip, button.value, event.shiftKey));
  }
}

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
if (!alone) remember("queue", location.pathname + location.search);
history.scrollRestoration = "manual";
const resumed = byId(recall("current"));
if (location.hash) select(document.querySelector(":target .clip") ?? clips[0], { quietly: true });
else select(resumed ?? clips[0], { quietly: !resumed && !listening });
