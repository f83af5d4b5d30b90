const SWITCHES = new Map([
  ['true', true],
  ['1', true],
  ['false', false],
  ['0', false],
]);

/**
 * The value that an option stands for. Text, as from the environment, stands for a number or a boolean if `isValid`
 * takes that. A value that is valid as it is, or in no way, comes back unchanged.
 */
export function fromText(value: unknown, isValid: (value: unknown) => boolean): unknown {
  if (typeof value !== 'string' || isValid(value)) return value;
  const text = value.trim();
  const number = /^\d+(?:\.\d+)?(?:e\d+)?$/i.test(text) ? Number(text) : text;
  return [number, SWITCHES.get(text.toLowerCase()) ?? text].find(isValid) ?? value;
}
