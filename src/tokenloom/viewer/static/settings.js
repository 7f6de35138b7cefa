// The reader's choices. They are kept in the browser, and the style sheets read them from the root element.

const root = document.documentElement;

function choice(name, values, initial) {
  root.dataset[name] = localStorage.getItem(name) ?? initial;
  return () => {
    root.dataset[name] = values.find((value) => value !== root.dataset[name]);
    localStorage.setItem(name, root.dataset[name]);
  };
}

const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
export const toggleTheme = choice("theme", ["light", "dark"], system);
export const toggleBreaks = choice("breaks", ["on", "off"], "off");
