import { type Conversion, Request } from './request';
import { type CommandRow, COMMANDS } from './table';

/** A command on one key: its name, and its arguments after the namespace. */
export type Part = [name: keyof typeof COMMANDS, ...args: unknown[]];

/** Runs its parts in one script, and gives their replies. It is as atomic as MULTI, and spares building a pipeline. */
export const TOGETHER: CommandRow = {
  parse(parts) {
    const requests = (parts as Part[]).map(([name, ...args]) => COMMANDS[name].parse(args, name));
    const convert: Conversion = (replies, read) => requests.map(({ reply }, i) => reply(replies.slice(i, i + 1), read));
    const request = new Request(
      convert,
      requests.flatMap(({ operations }) => operations),
    );
    request.isAtomic = true;
    return request;
  },
};
