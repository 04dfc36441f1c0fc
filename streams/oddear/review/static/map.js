// Colours the map, and plays the clip that is clicked.

import { play, say } from "./page.js";

const playing = document.getElementById("playing");
const colours = document.querySelectorAll(".tabs button");
let latest;

for (const button of colours) {
  button.addEventListener("click", () => {
    document.querySelector(".atlas")?.setAttribute("data-colour", button.value);
    for (const other of colours) other.ariaCurrent = other === button ? "true" : null;
  });
}

document.addEventListener("click", async (event) => {
  const point = event.target.closest(".map a, .examples a");
  if (!point || !playing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  latest?.classList.remove("current");
  (latest = point).classList.add("current");
  const address = location.origin + point.getAttribute("href").replace("/clip", "/player");
  const response = await fetch(address).catch(() => null);
  if (!response?.ok) return say("That clip cannot be loaded.", { failed: true });
  const card = new DOMParser().parseFromString(await response.text(), "text/html");
  if (point !== latest) return;
  playing.replaceChildren(...card.body.children);
  playing.scrollIntoView({ block: "nearest" });
  play(playing.querySelector(".player"), 0);
});
