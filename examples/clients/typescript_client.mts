// The official TypeScript client: node typescript_client.mts TOOL ARGUMENTS
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [name, args] = process.argv.slice(2);
const client = new Client({ name: "example", version: "1.0.0" });
await client.connect(new StreamableHTTPClientTransport(new URL(process.env.AGENT_MCP_URL!)));

const { tools } = await client.listTools();
console.log("tools:", ...tools.map((tool) => tool.name).sort());
const { content } = await client.callTool({ name, arguments: JSON.parse(args) });
console.log("result:", ...content.flatMap((part) => (part.type === "text" ? [part.text] : [])));

await client.close();
