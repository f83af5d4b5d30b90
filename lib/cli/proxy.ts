import type { Command } from 'commander';
import { PackError } from '../errors';
import { serve } from '../proxy';
import type { RoutePlan } from '../routes/plan';
import { addressOf, type ConnectionFlags, withRemedy } from './connection';
import { planFile } from './files';
import { complain, print } from './output';

type Flags = ConnectionFlags & { routes: RoutePlan; listen: string; allowRemote?: boolean; json?: boolean };

const SIGNALS = ['SIGTERM', 'SIGINT'];

/** A second signal ends the process at once, as it would by default. */
function untilSignal(): Promise<void> {
  return new Promise((resolve) => {
    const stop = () => {
      for (const signal of SIGNALS) process.off(signal, stop);
      resolve();
    };
    for (const signal of SIGNALS) process.on(signal, stop);
  });
}

async function runProxy(this: Command): Promise<void> {
  const flags = this.optsWithGlobals<Flags>();
  const { url, routes, listen, allowRemote, timeout } = flags;
  if (flags.cluster) throw new PackError('UNSUPPORTED_SERVER', 'The proxy does not support a Cluster');
  const { where, keyPrefix, access } = addressOf(flags);
  const onError = ({ message }: Error) => complain(message);
  const proxy = await serve({ url, routes, listen, allowRemote, tls: access.tls, keyPrefix, timeout, onError }).catch(
    (error: unknown) => {
      throw withRemedy(error, flags);
    },
  );
  const signalled = untilSignal();
  const { address } = proxy;
  await print(flags.json ? JSON.stringify({ address }) : `Listening on ${address}, for the server ${where}`, '\n');
  await signalled;
  await proxy.close();
}

export function addProxy(program: Command): void {
  program
    .command('proxy')
    .description('let any Redis client use the packed keys of a plan')
    .requiredOption('--routes <file>', 'the plan', planFile)
    .option('--listen <address>', 'a port, host:port, or the path of a socket', '127.0.0.1:6380')
    .option('--allow-remote', 'allow an address that is not a loopback one; clients get no TLS')
    .action(runProxy);
}
