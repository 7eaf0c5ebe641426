// Light or dark. The page follows the system until a person chooses.

const KEY = "pillion-theme";
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(KEY) ?? "";

export function isDark() {
  const { theme } = root.dataset;
  return theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

export function switchTheme() {
  root.dataset.theme = isDark() ? "light" : "dark";
  localStorage.setItem(KEY, root.dataset.theme);
}
