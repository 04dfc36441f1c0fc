// Deleting a device's data, after asking.

import { post, say } from "./page.js";

const dialog = document.querySelector("dialog");
let device;

for (const button of document.querySelectorAll(".delete")) {
  button.addEventListener("click", () => {
    device = dialog.querySelector("h2 span").textContent = button.value;
    dialog.returnValue = "";
    dialog.showModal();
  });
}

dialog.addEventListener("close", async () => {
  if (dialog.returnValue !== "delete") return;
  say("Deleting…");
  try {
    await post("/devices/delete", { device, forget: dialog.querySelector("input")?.checked ?? false });
    location.reload();
  } catch (error) {
    say(`Not deleted: ${error.message}`, { failed: true });
  }
});
