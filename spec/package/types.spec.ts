import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../support/setup';

const FILE = join(ROOT, 'spec', 'program.ts');
const IOREDIS = { 5: 'ioredis5', 6: 'ioredis' };
const HEADER = `import { type Callback, Cluster, Redis } from 'ioredis';
import * as packhash from 'ioredis-packhash';
declare const redis: Redis;
`;

// The editors share parsed files by name and version, so no two programs may have the same version.
const registry = ts.createDocumentRegistry();
let versions = 0;

/** An editor with one file open, in which `ioredis-packhash` is the source in lib/. */
function openEditor(major = 6, moreOptions: ts.CompilerOptions = {}) {
  let text = '';
  let version = ++versions;
  const options = {
    strict: true,
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.Preserve,
    types: ['node'],
    paths: {
      ioredis: [join(ROOT, 'node_modules', IOREDIS[major], 'built/index.d.ts')],
      'ioredis-packhash': [join(ROOT, 'lib/index.ts')],
      'ioredis-packhash/keyv': [join(ROOT, 'lib/stores/keyv.ts')],
    },
    ...moreOptions,
  };
  const service = ts.createLanguageService(
    {
      getCompilationSettings: () => options,
      getScriptFileNames: () => [FILE],
      getScriptVersion: (name) => String(name === FILE ? version : 0),
      getScriptSnapshot: (name) => ts.ScriptSnapshot.fromString(name === FILE ? text : readFileSync(name, 'utf8')),
      getCurrentDirectory: () => ROOT,
      getDefaultLibFileName: ts.getDefaultLibFilePath,
      fileExists: ts.sys.fileExists,
      readFile: ts.sys.readFile,
      directoryExists: ts.sys.directoryExists,
    },
    registry,
  );
  const source = () => service.getProgram().getSourceFile(FILE);
  return {
    service,
    source,
    checker: () => service.getProgram().getTypeChecker(),
    type(program) {
      text = program;
      version = ++versions;
    },
    errors: () =>
      [...service.getSyntacticDiagnostics(FILE), ...service.getSemanticDiagnostics(FILE)].map((error) => ({
        line: text.split('\n')[source().getLineAndCharacterOfPosition(error.start).line],
        underlined: text.slice(error.start, error.start + error.length),
        message: ts.flattenDiagnosticMessageText(error.messageText, '\n'),
      })),
    hover(position) {
      const { displayParts, documentation, tags = [] } = service.getQuickInfoAtPosition(FILE, position);
      return {
        signature: ts.displayPartsToString(displayParts),
        sentence: ts.displayPartsToString(documentation),
        example: ts.displayPartsToString(tags.find(({ name }) => name === 'example')?.text),
      };
    },
  };
}

/** Every call of a method whose name starts with `pack`. */
function packCalls(node, found = []) {
  if (ts.isCallExpression(node) && ts.isPropertyAccessExpression(node.expression)) {
    if (/^pack[A-Z]/.test(node.expression.name.text)) found.push(node);
  }
  node.forEachChild((child) => void packCalls(child, found));
  return found;
}

/** An argument as it can be compiled outside its file: literals stay, and everything else becomes `anything`. */
function literalsOf(node) {
  if (ts.isLiteralExpression(node) || /^(null|undefined|true|false)$/.test(node.getText())) return node.getText();
  if (ts.isArrayLiteralExpression(node)) return `[${node.elements.map(literalsOf)}]`;
  if (!ts.isObjectLiteralExpression(node) || !node.properties.every(({ name }) => name && ts.isIdentifier(name))) {
    return 'anything';
  }
  const valueOf = (property) => (ts.isPropertyAssignment(property) ? literalsOf(property.initializer) : 'anything');
  return `{${node.properties.map((property) => `${property.name.getText()}: ${valueOf(property)}`)}}`;
}

/** The pack calls in a text, each as a line that compiles alone and ends in the name of its file. */
function standaloneCalls(name, text, takes) {
  return packCalls(ts.createSourceFile(name, text, ts.ScriptTarget.Latest, true))
    .filter((call) => takes(call) && !call.arguments.some(ts.isSpreadElement))
    .map((call) => `redis.${call.expression.name.text}(${call.arguments.map(literalsOf)}); // ${name}`);
}

/** The pack calls in the manual's snippets, except those that show a mistake and catch its error. */
function manualCalls() {
  const pages = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  return ['README.md', ...pages.map((name) => `docs/${name}`)].flatMap((page) =>
    [...readFileSync(join(ROOT, page), 'utf8').matchAll(/```[jt]s\n(.*?)```/gs)].flatMap(([, snippet]) =>
      standaloneCalls(page, snippet, (call) => call.parent.name?.text !== 'catch'),
    ),
  );
}

/** The pack methods that the editor suggests after `redis.`. */
function suggestedMethods(editor) {
  const program = `${HEADER}redis.`;
  editor.type(program);
  const { entries } = editor.service.getCompletionsAtPosition(FILE, program.length, {});
  return entries.map(({ name }) => name).filter((name) => name.startsWith('pack'));
}

const SENTENCE = expect.stringMatching(/^[A-Z].+\./s);

describe.each([5, 6])('with ioredis %i', (major) => {
  const editor = openEditor(major);

  test('every method has a sentence, and its example compiles if it has one', () => {
    const methods = suggestedMethods(editor);
    expect(methods).toEqual(expect.arrayContaining(['packSet', 'packGet', 'packDefine', 'packStats']));

    const mentions = HEADER + methods.map((name) => `redis.${name};`).join('\n');
    editor.type(mentions);
    const hovers = methods.map((name) => ({ name, ...editor.hover(mentions.indexOf(`.${name};`) + 1) }));
    for (const hover of hovers) expect(hover).toMatchObject({ sentence: SENTENCE });

    const shown = hovers.filter(({ name, example }) => example.includes(`.${name}(`));
    expect(shown.map(({ name }) => name)).toEqual(expect.arrayContaining(['packSet', 'packIncrex', 'packUpdate']));
    editor.type(HEADER + hovers.map(({ example }) => `{\n${example}\n}`).join('\n'));
    expect(editor.errors()).toEqual([]);
  });

  test('every call in the manual compiles, and shows a sentence and named parameters', () => {
    const calls = manualCalls();
    expect(calls.length).toBeGreaterThan(10);
    editor.type(`${HEADER}declare const anything: any;\n${calls.join('\n')}`);
    expect(editor.errors()).toEqual([]);
    for (const call of packCalls(editor.source())) {
      expect({ call: call.getText(), ...editor.hover(call.expression.name.getStart()) }).toMatchObject({
        sentence: SENTENCE,
        signature: expect.stringMatching(/\((namespace: string|plan: |options\?: )/),
      });
    }
  });

  test.each([
    `redis.packSet('n', 'a', user)`,
    `redis.packSet('n', 'a', user, 'EX', 60)`,
    `redis.packSet('n', 'a', user, 'NX', 'GET', () => {})`,
    `redis.packSetBuffer('n', 'a', user, 'GET')`,
    `redis.pipeline().packSet('n', 'a', user)`,
    `(redis as Redis | Cluster).packSet('n', 'a', user)`,
    `redis.packSetex('n', 'a', 60, user)`,
    `redis.packPsetex('n', 'a', 60, user)`,
    `redis.packSetnx('n', 'a', user)`,
    `redis.packGetset('n', 'a', user)`,
    `redis.packGetsetBuffer('n', 'a', user)`,
    `redis.packDelex('n', 'a', 'IFEQ', user)`,
    `redis.packMset('n', 'a', 1, 'b', user)`,
    `redis.packMsetnx('n', 'a', 1, 'b', user)`,
    `redis.packMsetex('n', 1, 'a', user)`,
    `redis.packMsetex('n', 2, 'a', 1, 'b', user, 'EX', 60)`,
    `redis.packGet('n', user)`,
    `redis.packGetex('n', user, 'EX', 60)`,
    `redis.packDel('n', user)`,
    `redis.packMget('n', 'a', 'b', user)`,
    `redis.packExpire('n', 'a', user)`,
    `redis.packIncrby('n', 'a', user)`,
    `redis.packIncrex('n', 'a', 'BYINT', user)`,
    `redis.packScan('n', user)`,
    `new packhash.PackHash(redis).set('a', user)`,
  ])('%s has one short error, on the object', (call) => {
    editor.type(`${HEADER}const user = { name: 'Ada' };\n${call};`);
    const errors = editor.errors();
    expect(errors).toMatchObject([{ underlined: 'user' }]);
    expect(errors[0].message).toContain(`Argument of type '{ name: string; }' is not assignable`);
    expect(errors[0].message.length).toBeLessThan(220);
  });

  test.each(['packSet', 'packSetBuffer'])('%s without a namespace is told that an argument is missing', (name) => {
    editor.type(`${HEADER}redis.${name}('a', 'v');`);
    expect(editor.errors()).toMatchObject([{ message: expect.stringMatching(/^Expected .*3.* arguments, but got 2/) }]);
  });

  test.each([
    `packMset('n', { a: {} })`,
    `packMset('n', { a: 1, b: null })`,
    `packMset('n', { a: undefined })`,
    `packMset('n', {} as Record<string, unknown>)`,
    `packMset('n', new Map([['a', {}]]))`,
    `packMset('n', ['a', {}])`,
    `packMset('n', 'a', {})`,
    `packMsetnx('n', { a: {} })`,
  ])('%s does not compile, because a value is not a string, a number or a Buffer', (call) => {
    editor.type(`${HEADER}redis.${call};`);
    expect(editor.errors()).toMatchObject([{ message: expect.stringContaining('PackValue') }]);
  });

  test('the program that checks the installed package compiles', () => {
    editor.type(readFileSync(join(ROOT, 'spec/package/typed.ts'), 'utf8'));
    expect(editor.errors()).toEqual([]);
  });
});

test('a method can be faked, and overridden as a method or as a property', () => {
  const editor = openEditor();
  editor.type(`${HEADER}
const fake: Pick<Redis, 'packGet' | 'packSet' | 'packDel'> = {
  packGet: async () => null,
  packSet: async () => 'OK' as const,
  packDel: async () => 1,
};
class Cached extends Redis {
  override packGet = async (namespace: string, key: packhash.PackKey) => namespace + String(key);
  override async packDel() { return 0; }
}`);
  expect(editor.errors()).toEqual([]);
});

test('the program that checks the installed package compiles with exactOptionalPropertyTypes', () => {
  const editor = openEditor(6, { exactOptionalPropertyTypes: true });
  editor.type(readFileSync(join(ROOT, 'spec/package/typed.ts'), 'utf8'));
  expect(editor.errors()).toEqual([]);
});

test('every option of a pack method has a sentence, and its example compiles if it has one', () => {
  const editor = openEditor();
  editor.type(
    HEADER +
      suggestedMethods(editor)
        .map((name) => `redis.${name};`)
        .join('\n'),
  );
  const checker = editor.checker();
  const options = new Set<ts.Symbol>();
  for (const { expression } of editor.source().statements.filter(ts.isExpressionStatement)) {
    // The walk goes from a method through its parameters, and the unions and tuples in them, to the option types.
    const visit = (type: ts.Type) => {
      if (type.isUnion()) type.types.forEach(visit);
      else if (checker.isTupleType(type)) checker.getTypeArguments(type as ts.TypeReference).forEach(visit);
      else if (/\wOptions$/.test((type.aliasSymbol ?? type.symbol)?.name))
        type.getProperties().forEach((option) => options.add(option));
    };
    for (const { parameters } of checker.getTypeAtLocation(expression).getCallSignatures()) {
      for (const parameter of parameters) visit(checker.getTypeOfSymbol(parameter));
    }
  }
  expect([...options].map(({ name }) => name)).toEqual(
    expect.arrayContaining(['expectedKeys', 'dryRun', 'overwrite', 'samples', 'retries', 'count']),
  );

  const examples = [...options].map((option) => {
    const sentence = ts.displayPartsToString(option.getDocumentationComment(checker));
    const example = ts.displayPartsToString(option.getJsDocTags().find(({ name }) => name === 'example')?.text);
    expect({ name: option.name, sentence }).toMatchObject({ sentence: SENTENCE });
    return `{\n${example}\n}`;
  });
  editor.type(HEADER + examples.join('\n'));
  expect(editor.errors()).toEqual([]);
});

/** Whether a call is inside `expect(…).rejects`, or in a test that expects an error such as `INVALID_ARGUMENT`. */
const mayBeWrong = (call) =>
  ts.findAncestor(
    call,
    (node) =>
      (ts.isPropertyAccessExpression(node) && node.name.text === 'rejects') ||
      (ts.isExpressionStatement(node) && /^test\b.*INVALID_/s.test(node.getText())),
  );

// The specs hold their clients in untyped variables, so compiling a spec would check none of its calls.
test('the pack calls in the specs compile', () => {
  const calls = readdirSync(join(ROOT, 'spec'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.spec.ts'))
    .flatMap((name) =>
      standaloneCalls(name, readFileSync(join(ROOT, 'spec', name), 'utf8'), (call) => !mayBeWrong(call)),
    );
  expect(calls.length).toBeGreaterThan(100);

  const editor = openEditor();
  editor.type(`${HEADER}declare const anything: any;\n${calls.join('\n')}`);
  expect(editor.errors()).toEqual([]);
});
