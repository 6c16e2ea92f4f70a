// Vercel's AI SDK, streamed from Responses. It sends references in place of earlier output.

import { text } from "node:stream/consumers";

import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const statuses = { "A-1041": "shipped", "A-1042": "packing" };

const result = streamText({
  model: openai("gpt-4.1-mini"),
  system: "You help a shop's customers with their orders. Be brief.",
  prompt: await text(process.stdin),
  temperature: 0,
  tools: {
    lookup_order: tool({
      description: "Get an order's status.",
      inputSchema: z.object({ order_id: z.string() }),
      execute: async ({ order_id }) => `${order_id}: ${statuses[order_id] ?? "unknown"}`,
    }),
  },
  stopWhen: stepCountIs(5),
  onError({ error }) {
    console.error(String(error));
    process.exitCode = 1;
  },
});
for await (const words of result.textStream) process.stdout.write(words);
