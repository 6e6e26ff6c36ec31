// One error at a time: beside the input that caused it, or else across the top of the page.

import { byId, el } from "./dom.js";

export function clearError() {
  document.body.classList.remove("stale");
  byId("failure").hidden = true;
  byId("error")?.remove();
  const input = document.querySelector("[aria-invalid]");
  input?.removeAttribute("aria-invalid");
  input?.removeAttribute("aria-describedby");
}

export function showErrorAt(input, text) {
  clearError();
  document.body.classList.add("stale");
  if (!input) {
    byId("failure-text").textContent = text;
    byId("failure").hidden = false;
    return;
  }
  input.setAttribute("aria-invalid", true);
  input.setAttribute("aria-describedby", "error");
  input.after(el("div", { id: "error", role: "alert" }, text));
  input.closest("details")?.setAttribute("open", "");
  byId("error").scrollIntoView({ block: "nearest", inline: "nearest" });
}
