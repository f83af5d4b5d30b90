// Redis builds a script's functions anew on every run, which takes longer than the work of one call.
// So after `local f = inline('name')`, each call of f is replaced by the body of the function that includes/name.lua
// returns, and after `local f = inline(function … end)` by the body of that function. The call must be a whole
// statement, or all that an assignment assigns or a `return` returns. The function must not return from inside a loop,
// nor assign to a variable that it is given as an argument. Inline the code that nearly all calls run, and `require`
// the rest.
import { descend, parse, rewrite, variablesIn } from './syntax.mjs';

const LOOPS = /^(?:While|Repeat|ForNumeric|ForGeneric)Statement$/;

let expansions = 0;

/**
 * An include with new names for its locals, so that none hides one of the caller's. Its constants, and parameters that
 * it never assigns, are replaced by their values where those are single words. Returns it, and what is left to declare.
 */
function specialise(source, args) {
  const tree = parse(source);
  const suffix = `_${expansions++}`;
  const [definition] = tree.body.at(-1).arguments;
  const statements = [...descend(definition)].map(([node]) => node);
  const declared = statements.flatMap((node) =>
    node.type === 'AssignmentStatement' ? [] : (node.variables ?? node.variable ?? []),
  );
  const assigned = new Set(statements.flatMap((node) => node.variables ?? []).map(({ name }) => name));
  const values = new Map(declared.map(({ name }) => [name, name + suffix]));

  const constants = tree.body
    .slice(0, -1)
    .flatMap(({ variables, init }) => variables.map(({ name }, i) => [name, source.slice(...init[i].range)]));
  let declarations = '';
  for (const [name, value] of [...constants, ...definition.parameters.map(({ name }, i) => [name, args[i] ?? 'nil'])]) {
    const isCopied = assigned.has(name) || !/^(?:\w+|'[^']*')$/.test(value);
    values.set(name, isCopied ? name + suffix : value);
    if (isCopied) declarations += `local ${name + suffix} = ${value}\n`;
  }
  const body = [definition.body[0].range[0], definition.body.at(-1).range[1]];
  const edits = variablesIn(definition)
    .filter(({ name, range }) => values.has(name) && range[0] >= body[0])
    .map(({ name, range }) => [
      range,
      /^(?:nil|true|false|[\d'].*)$/.test(values.get(name)) ? `(${values.get(name)})` : values.get(name),
    ]);
  return declarations + rewrite(source, [[[0, body[0]], ''], ...edits, [[body[1], source.length], '']]);
}

/** A block that runs the included function on `args`, and leaves what it returns in the new variables `results`. */
function block(source, args, results) {
  const body = specialise(source, args);
  const tree = parse(body);
  const edits = [];
  for (const [node, ancestors] of descend(tree)) {
    if (node.type !== 'ReturnStatement' || ancestors.some(({ type }) => type === 'FunctionDeclaration')) continue;
    const values = node.arguments.map(({ range }) => body.slice(...range));
    if (ancestors.some(({ type }) => LOOPS.test(type))) throw new Error(`Cannot inline from a loop: return ${values}`);
    // One assignment for each value needs no copies. Only a call at the end can give several.
    const assignments = values.map((value, i) => {
      const givesRest = i === values.length - 1 && node.arguments[i].type === 'CallExpression';
      return `${(givesRest ? results.slice(i).join(', ') : results[i]) || 'local _'} = ${value};`;
    });
    edits.push([node.range, `${assignments.join(' ')} ${node === tree.body.at(-1) ? '' : 'break'}`]);
  }
  const hasBreaks = edits.some(([, text]) => text.endsWith('break'));
  return hasBreaks ? `repeat ${rewrite(body, edits)} until true` : `do ${rewrite(body, edits)} end`;
}

/** `include(name)` gives the source of an include, with its own inlines expanded. */
export function expandInlines(source, include, inlined = new Map()) {
  const text = ({ range }) => source.slice(...range);
  const edits = [];
  for (const [node, ancestors] of descend(parse(source))) {
    if (ancestors.some(({ base }) => base?.name === 'inline')) continue;
    const [call, ...others] = node.type === 'ReturnStatement' ? node.arguments : (node.init ?? [node.expression]);
    const name = others.length === 0 && call?.type === 'CallExpression' && call.base.name;
    const targets = (node.variables ?? []).map(text);
    if (name === 'inline') {
      const given = text(call.arguments[0]);
      const isName = call.arguments[0].type === 'StringLiteral';
      inlined.set(
        targets[0],
        isName ? include(given.slice(1, -1)) : expandInlines(`return ${given}`, include, inlined),
      );
      edits.push([node.range, '']);
    } else if (inlined.has(name) && node.type === 'ReturnStatement') {
      edits.push([node.range, `do ${specialise(inlined.get(name), call.arguments.map(text))} end return`]);
    } else if (inlined.has(name)) {
      // New locals can take the results directly, unless an argument needs the variables that they hide.
      const isDirect =
        node.type !== 'AssignmentStatement' && !variablesIn(call).some((used) => targets.includes(used.name));
      const results = isDirect ? targets : targets.map(() => `result${expansions++}`);
      const body = block(inlined.get(name), call.arguments.map(text), results);
      const [declare, assign] = [`local ${results.join(', ')}`, `${targets.join(', ')} = ${results.join(', ')}`];
      if (node.type === 'CallStatement') edits.push([node.range, body]);
      else if (isDirect) edits.push([node.range, `${declare} ${body}`]);
      else if (node.type === 'LocalStatement') edits.push([node.range, `${declare} ${body} local ${assign}`]);
      else edits.push([node.range, `do ${declare} ${body} ${assign} end`]);
    } else if (node.type === 'CallExpression' && inlined.has(node.base.name)) {
      const statement = ancestors.at(-1).range;
      if (!edits.some(([range]) => range === statement)) throw new Error(`Cannot inline here: ${text(node)}`);
    }
  }
  return rewrite(source, edits);
}
