// Needs openssl, and a server that was built with TLS.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { packhash } from '../support/cli';
import { HOST, startServer } from '../support/servers';

const folder = mkdtempSync(join(tmpdir(), 'packhash-tls-'));
afterAll(() => rmSync(folder, { recursive: true }));

test('the command line connects over TLS, and checks the certificate', async () => {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(folder, name));
  const subject = ['-subj', '/CN=test', '-addext', `subjectAltName=IP:${HOST}`];
  execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, ...subject], {
    stdio: 'ignore',
  });
  const server = await startServer((port) => ({
    port: 0,
    'tls-port': port,
    'tls-cert-file': cert,
    'tls-key-file': key,
    'tls-ca-cert-file': cert,
    'tls-auth-clients': 'no',
  }));
  try {
    const args = ['set', 'n', 'a', '1', '--url', `rediss://${HOST}:${server.port}`];
    expect(await packhash(args, { NODE_EXTRA_CA_CERTS: cert })).toMatchObject({ code: 0, stdout: 'OK\n' });
    expect(await packhash(args)).toMatchObject({ code: 1, stderr: expect.stringContaining('certificate') });
  } finally {
    await server.stop();
  }
});
