// Finds the programs that the tests run, and fetches those that are missing.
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

/** Installs a conda-forge package into .servers/<folder>, unless its program is there, and returns the program. */
function fetched(folder, condaPackage, program) {
  if (!existsSync(program)) {
    if (!onPath('micromamba')) throw new Error(`Fetching ${folder} needs micromamba on PATH`);
    console.error(`Fetching ${folder} from conda-forge with micromamba, into .servers/.`);
    run('micromamba', 'create', '-q', '-y', '-p', join(SERVERS, folder), '-c', 'conda-forge', condaPackage);
  }
  return program;
}

function serverOf(version) {
  if (!VERSIONS[version])
    throw new Error(`Unknown server ${version}. Choose from: ${Object.keys(VERSIONS).join(', ')}`);
  return fetched(version, VERSIONS[version], fetchedPath(version));
}

/** Keyv 6 needs Node 22.19 or later: the running Node if it is that new, or else a fetched one. */
function nodeForKeyv6() {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (major > 22 || (major === 22 && minor >= 19)) return process.execPath;
  return fetched('node-22', 'nodejs>=22.19,<23', join(SERVERS, 'node-22/bin/node'));
}

const pythonWithRedis = () => fetched('redis-py', 'redis-py>=5', join(SERVERS, 'redis-py/bin/python'));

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

module.exports = { VERSIONS, defaultServer, nodeForKeyv6, pythonWithRedis, serverOf };

// Run as a program, this fetches what the interop tests need. Jest's workers would each start the same installation.
if (require.main === module) {
  for (const version of ['redis-8.8', 'valkey-9.1']) serverOf(version);
  nodeForKeyv6();
  pythonWithRedis();
}
