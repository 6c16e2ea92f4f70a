import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { answer } from "./agent.mjs";

createServer(async (request, response) => {
  const turn = JSON.parse(await text(request));
  const reply = await answer(turn.messages);
  response.writeHead(200, { "content-type": "text/plain; charset=utf-8" }).end(reply);
}).listen(Number(process.env.PORT), "127.0.0.1");
