// What every page shares: the players, requests, and the message at the foot of the screen.

const toast = document.getElementById("toast");
let toastTimer;

export function say(text, { failed = false, undo = null } = {}) {
  toast.textContent = text;
  toast.className = failed ? "failed" : "";
  if (undo) {
    toast.append(Object.assign(document.createElement("button"), { textContent: "Undo", onclick: undo }));
  }
  toast.hidden = false;
  clearTimeout(toastTimer);
  if (!failed) toastTimer = setTimeout(() => (toast.hidden = true), 5000);
}

export async function post(path, body) {
  // From the origin alone: fetch refuses an address that has a password in it.
  const response = await fetch(location.origin + path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(600_000),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Plays from a share of the clip's length; with none, plays or pauses. */
export function play(player, share) {
  const audio = player?.querySelector("audio");
  if (!audio) return;
  if (share !== undefined) audio.currentTime = share * player.dataset.seconds;
  else if (!audio.paused) return audio.pause();
  stop(audio); // At once: the `play` event of another may still be on its way.
  audio.play().catch(() => {}); // A failure also fires `error`, which says why.
}

export function stop(except) {
  for (const audio of document.querySelectorAll("audio")) if (audio !== except) audio.pause();
}

function followPlayhead(audio) {
  const player = audio.closest(".player");
  const playhead = player?.querySelector(".playhead");
  if (!playhead) return;
  playhead.style.left = `${(100 * audio.currentTime) / player.dataset.seconds}%`;
  if (!audio.paused) requestAnimationFrame(() => followPlayhead(audio));
}

/** A media element never tells why it failed, so ask again and show the answer. */
async function explain(media) {
  const { pathname, search } = new URL(media.src);
  const response = await fetch(location.origin + pathname + search).catch(() => null);
  if (response?.ok || !media.isConnected) return;
  const textContent = response ? await response.text() : "The review site does not answer.";
  const message = Object.assign(document.createElement("p"), { className: "gone", textContent });
  const player = media.closest(".player");
  (player?.querySelector(".picture, .gone") ?? media).replaceWith(message);
  if (response?.status === 410) player?.querySelector("audio")?.remove();
}

function onPlay({ target }) {
  if (target.paused) return; // The event can arrive after the reviewer has moved on.
  stop(target);
  followPlayhead(target);
}

document.addEventListener("play", onPlay, true);
document.addEventListener("seeked", ({ target }) => target.paused && followPlayhead(target), true);
document.addEventListener("error", ({ target }) => target.matches("audio, img") && explain(target), true);
for (const image of document.querySelectorAll(".picture img")) {
  if (image.complete && image.currentSrc && !image.naturalWidth) explain(image);
}

document.addEventListener("click", ({ target, clientX }) => {
  const axis = target.closest(".picture, .scores, .lane, .axis");
  if (!axis) return;
  const { left, width } = axis.getBoundingClientRect();
  play(axis.closest(".player"), (clientX - left) / width);
});
