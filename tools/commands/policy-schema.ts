import { editorSchema } from '../../policies/config/editor-schema.ts';

export function printSchema(): void {
  process.stdout.write(editorSchema());
}
