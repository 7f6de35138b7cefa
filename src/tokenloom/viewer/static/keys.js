// Keyboard shortcuts.

/** A listener that calls the function for the key pressed, unless the key already means something. */
export function onKeys(actions) {
  return (event) => {
    const typing = event.target.matches("input:not([type=checkbox]), select, textarea") && event.key !== "Escape";
    const taken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
    const action = actions[event.key];
    if (!action || typing || taken) return;
    event.preventDefault();
    action(event);
  };
}

/** Keys that move the focus through the elements that match. */
export function walk(selector) {
  const move = (by) => () => {
    const all = [...document.querySelectorAll(selector)];
    const current = all.indexOf(document.activeElement.closest(selector));
    const next = all[current < 0 ? 0 : current + by];
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "start" });
  };
  return { j: move(1), k: move(-1) };
}
