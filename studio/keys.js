// Sends the keys in OWN_KEYS to Python, and keeps the browser and the last control used from acting on them too.
let byTab = false;
addEventListener("pointerdown", () => (byTab = false), true);
addEventListener("keydown", event => {
  const shift = event.shiftKey && !/^\d$/.test(event.key); // Some keyboards need Shift for digits.
  const name = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + (shift ? "shift+" : "") + event.key.toLowerCase();
  const typing = event.target.matches(".q-field *") || document.querySelector(".q-menu");
  byTab ||= event.key == "Tab";
  if (typing || event.altKey || !OWN_KEYS.includes(name) || (byTab && /arrow|enter| /.test(name))) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat || name.includes("arrow")) emitEvent("pressed", name);
}, true);
