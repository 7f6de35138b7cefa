// Arithmetic that JavaScript lacks.

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
export const range = (start, stop) => Array.from({ length: stop - start }, (_, at) => start + at);
