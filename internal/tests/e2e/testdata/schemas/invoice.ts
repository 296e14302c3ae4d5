// Prints the schema of an invoice, as zod writes it for the draft that is named.
import { z } from "zod";

const Line = z.object({
  price: z.number().positive().multipleOf(0.01),
  get parts() {
    return z.array(Line).optional();
  },
});

const Invoice = z.strictObject({
  id: z.uuid(),
  due: z.iso.date(),
  code: z.string().regex(/^(?!TEST)(?=.*\d)[A-Z\d]+$/),
  total: z.string().regex(/^\d{1,4}(\.\d{1,2})?$/),
  email: z.email().nullable(),
  payment: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("card"), last4: z.string().regex(/^\d{4}$/) }),
    z.object({ kind: z.literal("cash") }),
  ]),
  place: z.tuple([z.string(), z.int()]),
  lines: z.array(Line).min(1),
});

console.log(JSON.stringify(z.toJSONSchema(Invoice, { target: process.argv[2] })));
