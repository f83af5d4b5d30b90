/** The TLS flags, which are named as in redis-cli. */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { Option } from 'commander';
import { serverNameOf } from '../server/address';
import { badFile, readFile, reading } from './files';
import { UsageError } from './usage-error';

/** Files have been read by now, and are PEM text. */
export interface TlsFlags {
  tls?: boolean;
  cacert?: string[];
  cacertdir?: string[];
  cert?: string[];
  key?: Buffer;
  sni?: string;
  insecure?: boolean;
}

/** A bundle of all public authorities takes about a fortieth of this. */
const MOST_BYTES = 10_000_000;

/** Node passes over what it cannot parse in a list of authorities, so each certificate is parsed here first. */
function certificateFile(path: string): string[] {
  const bytes = readFile(path, MOST_BYTES);
  const blocks = bytes.toString().match(/-----BEGIN [A-Z ]*CERTIFICATE-----[^-]*-----END [A-Z ]*-----/g) ?? [bytes];
  try {
    return blocks.map((block) => new X509Certificate(block).toString());
  } catch {
    throw badFile(path, 'is not a certificate in DER form, or in PEM form saved as ASCII or UTF-8');
  }
}

/** Such a directory also holds other files, such as lists of revoked certificates. */
function certificateDirectory(path: string): string[] {
  const found = reading(path, () => readdirSync(path)).flatMap((name) => {
    try {
      return certificateFile(join(path, name));
    } catch {
      return [];
    }
  });
  if (found.length === 0) throw badFile(path, 'holds no certificate that can be read');
  return found;
}

function keyFile(path: string): Buffer {
  const bytes = readFile(path, MOST_BYTES);
  if (bytes.includes('ENCRYPTED')) throw badFile(path, 'needs a passphrase. Decrypt it with openssl pkey');
  try {
    createPrivateKey(bytes);
    return bytes;
  } catch {
    throw badFile(path, 'is not a private key in PEM form, saved as ASCII or UTF-8');
  }
}

export const tlsOptions = () =>
  [
    new Option('--tls', 'use TLS, as rediss:// and each flag below do'),
    new Option('--cacert <file>', 'trust the certificates in this file').argParser(certificateFile),
    new Option('--cacertdir <dir>', 'trust the certificates in this directory').argParser(certificateDirectory),
    new Option('--cert <file>', "the client's certificate").argParser(certificateFile),
    new Option('--key <file>', 'the private key of that certificate').argParser(keyFile),
    new Option('--sni <host>', "the name to ask for, and to expect in the server's certificate"),
    new Option('--insecure', "do not check the server's certificate"),
  ].map((option) => option.helpGroup('TLS:'));

/** The TLS settings of a connection to `host`, or undefined if neither the URL nor a flag asks for TLS. */
export function tlsSettings(
  flags: TlsFlags,
  host: string,
  ofUrl: ConnectionOptions | undefined,
): ConnectionOptions | undefined {
  const { tls, cacert, cacertdir, cert, key, sni, insecure } = flags;
  if (![ofUrl, tls, cacert, cacertdir, cert, key, sni, insecure].some(Boolean)) return undefined;
  if (!cert !== !key) throw new UsageError('Give --cert and --key together. They may name the same file');
  if (cert?.[0] && key && !new X509Certificate(cert[0]).checkPrivateKey(createPrivateKey(key))) {
    throw new UsageError('The --key file is not the key of the first certificate in the --cert file');
  }
  return {
    servername: sni ?? serverNameOf(host),
    ...ofUrl,
    ...((cacert ?? cacertdir) && { ca: [...(cacert ?? []), ...(cacertdir ?? [])] }),
    ...(cert && { cert: cert.join(''), key }),
    ...(insecure && { rejectUnauthorized: false }),
  };
}

const CLIENT_CERTIFICATE = 'If the server wants a certificate that it trusts, give one with --cert and --key';

/** Which flags may help after a failure to connect, by the code of its error. */
export function tlsRemedy(error: Error, usesTls: boolean): string | undefined {
  const { code = '' } = error as NodeJS.ErrnoException;
  // A server that refuses a handshake may hang up before its reason has been read.
  const hungUp = /^(?:ECONNRESET|EPIPE)$/.test(code) || error.message === 'Connection is closed.';
  if (!usesTls) return hungUp ? 'If the server needs TLS, use rediss:// or --tls' : undefined;
  if (hungUp || /ALERT/.test(code)) return CLIENT_CERTIFICATE;
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
    return "Give a name from the server's certificate with --sni, or skip the check with --insecure";
  }
  if (/CERT|SIGNATURE|INVALID_(?:CA|PURPOSE)/.test(code)) {
    return "Name the server's certificate or its authority with --cacert, or skip the check with --insecure";
  }
  return undefined;
}
