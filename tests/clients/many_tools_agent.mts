// Finds the tool that exports a log, calls it in both ways, and prints what it has read.
import { createHash } from "node:crypto";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const client = new Client({ name: "test", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2])));

async function digest(name: string, args: Record<string, unknown>): Promise<string> {
  const hash = createHash("sha256");
  let part: any = await client.callTool({ name, arguments: args });
  while (hash.update(part.content[0].text) && part._meta?.["pillion.dev/result"]) {
    const further = part._meta["pillion.dev/result"];
    part = await client.callTool({ name: "pillion__read_result", arguments: further });
  }
  return hash.digest("hex");
}

await client.listTools();
const query = "download the logs of a build";
const found: any = await client.callTool({ name: "pillion__search_tools", arguments: { query } });
const { name } = found.structuredContent.tools[0];
console.log(await digest("pillion__call_tool", { name, arguments: { build: 7 } }));
console.log(await digest(name, { build: 7 }));
await client.close();
