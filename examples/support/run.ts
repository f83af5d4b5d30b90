/** Runs an example against the server in REDIS_URL. `npm run example -- <name>` starts a throwaway one. */
export function run(example: (url: string) => Promise<void>): void {
  const url = process.env.REDIS_URL;
  if (!url) throw new Error('Set REDIS_URL, or use: npm run example -- <name>');
  example(url).catch((error: unknown) => {
    console.error(error);
    process.exit(1);
  });
}
