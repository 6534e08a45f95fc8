/** The time left, as in 1:05 or 2:00:00. */
export function countdown(ms: number): string {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const two = (part: number) => String(Math.floor(part)).padStart(2, "0");
  const hours = Math.floor(seconds / 3600);
  const minutes = hours ? `${hours}:${two((seconds / 60) % 60)}` : Math.floor(seconds / 60);
  return `${minutes}:${two(seconds % 60)}`;
}
