// Sends the keys in OWN_KEYS to Python, and keeps the browser from acting on them too.
addEventListener("keydown", event => {
  const shift = event.shiftKey && !/^\d$/.test(event.key); // Some keyboards need Shift for digits.
  const name = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + (shift ? "shift+" : "") + event.key.toLowerCase();
  const typing = event.target.matches("input:not([type=color]), .q-slider *, .q-field *") || document.querySelector(".q-menu");
  if (typing || event.altKey || !OWN_KEYS.includes(name)) return;
  event.preventDefault();
  if (!event.repeat || name.includes("arrow")) emitEvent("pressed", name);
});
