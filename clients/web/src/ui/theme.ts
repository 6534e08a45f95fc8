// Light or dark: the system's choice, until the person makes another.

import { recall, remember } from "../client/storage";

const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");
let chosen = recall("theme");

export function applyTheme(): void {
  document.documentElement.dataset.theme = chosen || systemTheme();
  system.onchange = applyTheme;
}

export function switchTheme(): void {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  chosen = other === systemTheme() ? "" : other;
  remember("theme", chosen);
  applyTheme();
}
