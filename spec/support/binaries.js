// Finds server programs, and fetches those that are missing.
const { execFileSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { delimiter, join } = require('node:path');

const SERVERS = join(__dirname, '../../.servers');

/** The servers that the project is tested on, as conda-forge packages. */
const VERSIONS = {
  'redis-6.2': 'redis-server=6.2',
  'redis-7.0': 'redis-server=7.0',
  'redis-7.4': 'redis-server=7.4',
  'redis-8.8': 'redis-server=8.8',
  'valkey-9.1': 'valkey-server=9.1',
};

const onPath = (program) =>
  process.env.PATH.split(delimiter)
    .map((folder) => join(folder, program))
    .find((path) => existsSync(path));

const run = (program, ...args) => execFileSync(program, args, { stdio: ['ignore', 2, 2] });

const fetchedPath = (version) => join(SERVERS, version, 'bin', VERSIONS[version].split('=')[0]);

function serverOf(version) {
  if (!VERSIONS[version])
    throw new Error(`Unknown server ${version}. Choose from: ${Object.keys(VERSIONS).join(', ')}`);
  if (!existsSync(fetchedPath(version))) {
    if (!onPath('micromamba')) throw new Error(`Fetching ${version} needs micromamba on PATH`);
    console.error(`Fetching ${version} from conda-forge with micromamba, into .servers/.`);
    run('micromamba', 'create', '-q', '-y', '-p', join(SERVERS, version), '-c', 'conda-forge', VERSIONS[version]);
  }
  return fetchedPath(version);
}

function installWithSystemPackages() {
  if (onPath('apt-get')) {
    console.error('No redis-server or valkey-server on PATH. Installing redis-server with apt.');
    const aptGet = process.getuid() === 0 ? ['apt-get'] : ['sudo', 'apt-get'];
    run(...aptGet, 'update', '-qq');
    run(...aptGet, 'install', '-y', '-qq', 'redis-server');
  } else if (onPath('brew')) {
    console.error('No redis-server or valkey-server on PATH. Installing redis with Homebrew.');
    run('brew', 'install', 'redis');
  }
  const installed = onPath('redis-server');
  if (!installed)
    throw new Error('Found no redis-server or valkey-server, nor micromamba, apt or Homebrew to fetch one');
  return installed;
}

/** The server named by SERVER, or one from PATH, or a fetched one. */
function defaultServer() {
  if (process.env.SERVER) return serverOf(process.env.SERVER);
  const present = onPath('redis-server') ?? onPath('valkey-server');
  if (present) return present;
  return existsSync(fetchedPath('redis-7.0')) || onPath('micromamba')
    ? serverOf('redis-7.0')
    : installWithSystemPackages();
}

module.exports = { VERSIONS, defaultServer, serverOf };
