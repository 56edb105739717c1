package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Limiter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.function.ThrowingConsumer;
import org.junit.jupiter.api.io.TempDir;

/** Runs the manual's Java and properties. A block goes to the first case whose key is a piece of its text. */
class ManualTest {
    @TempDir
    Path scratch;

    @TestFactory
    Stream<DynamicTest> everyBlockRuns() throws Exception {
        Map<String, ThrowingConsumer<String>> cases = new LinkedHashMap<>();
        cases.put("weirgate.limit=", this::properties);
        cases.put("@GetMapping", this::handler);
        cases.put("concurrency", this::severalAnnotations);
        cases.put("@RateLimit(\"100/hour\")", this::annotation);
        cases.put("weirgate.reset(", this::reset);
        cases.put("send(mail)", this::plainLimiter);
        cases.put("advanceClock(", this::testControls);
        cases.put("RequestLimiter.of(", this::requestLimiter);
        Map<String, String> blocks = Manual.blocks(scratch);
        assertThat(cases.keySet()).allMatch(piece -> blocks.keySet().stream().anyMatch(text -> text.contains(piece)));
        return blocks.keySet().stream().map(text -> DynamicTest.dynamicTest(blocks.get(text), () -> {
            var piece = cases.keySet().stream().filter(text::contains).findFirst();
            assertThat(piece).as("%s has no case. Add one, or mark its fence with `fragment`", blocks.get(text))
                    .isPresent();
            cases.get(piece.orElseThrow()).accept(text);
        }));
    }

    private App controller(String members) throws Exception {
        return new App(Manual.compile(scratch, "@RestController public class Block {\n" + members + "}"));
    }

    /** Calls the method `use` of a class that has the block's fields, and its statements in place of BLOCK. */
    private Object use(String block, String members) throws Exception {
        Limiter.forgetMemory();
        Map<Boolean, String> parts = block.lines()
                .collect(Collectors.partitioningBy(line -> line.startsWith("static "), Collectors.joining("\n")));
        String body = parts.get(true) + "\n" + members.replace("BLOCK", parts.get(false) + "\n");
        return Manual.compile(scratch, "public class Block {\n" + body + "}").getMethod("use").invoke(null);
    }

    private void properties(String block) {
        String[] properties = block.lines().filter(line -> !line.startsWith("#")).toArray(String[]::new);
        try (App app = new App(Routes.class, properties)) {
            assertThat(app.remaining("/any")).isEqualTo("99");
        }
    }

    private void annotation(String block) throws Exception {
        try (App app = controller(block + "@GetMapping(\"/\") String home() { return \"ok\"; }")) {
            assertThat(app.remaining("/")).isEqualTo("99");
        }
    }

    private void handler(String block) throws Exception {
        try (App app = controller(block + """
                public record Result(String text) {}
                List<Result> cached(String q) { return List.of(); }
                List<Result> fresh(String q) { return List.of(new Result(q)); }
                """)) {
            var response = app.get("/search?q=lamp");
            assertThat(response.body()).isEqualTo("[{\"text\":\"lamp\"}]");
            assertThat(App.header(response, "X-RateLimit-Remaining")).isEqualTo("99");
        }
    }

    private void severalAnnotations(String block) throws Exception {
        try (App app = controller(block + "@GetMapping(\"/\") String home() { return \"ok\"; }")) {
            assertThat(App.header(app.get("/"), "RateLimit-Policy")).contains("q=5;", "q=10;", "q=10000;", "q=2;");
        }
    }

    private void reset(String block) throws Exception {
        try (App app = controller("""
                @Autowired Weirgate weirgate;
                @Bean static RateLimitAttributes signedIn() { return request -> Map.of("user", "ann"); }
                @GetMapping("/") @RateLimit("1/hour") String home() { return "ok"; }
                @GetMapping("/reset") void reset() {
                    java.security.Principal user = () -> "ann";
                    BLOCK
                }
                """.replace("BLOCK", block))) {
            assertThat(app.statuses("/", "/", "/reset", "/")).containsExactly(200, 429, 200, 200);
        }
    }

    private void plainLimiter(String block) throws Exception {
        assertThat(use(block, """
                static final List<String> SENT = new ArrayList<>();
                static void send(String mail) { SENT.add(mail); }
                public static Object use() { String mail = "Hello"; BLOCK return SENT; }
                """)).isEqualTo(List.of("Hello"));
    }

    private void testControls(String block) throws Exception {
        assertThat(use(block, """
                public static Object use() {
                    Limiter limiter = Limiter.of("1/hour");
                    limiter.check("ann");
                    BLOCK
                    return limiter.check("ann").allowed();
                }
                """)).isEqualTo(true);
    }

    private void requestLimiter(String block) throws Exception {
        // The limiter watches its policy until the JVM ends, so that must outlast the scratch folder.
        Path policy = Files.writeString(Path.of("target/manual.yaml"), "rules: [{limit: 1/hour, tiers: {pro: 2x}}]");
        assertThat(use(block.replace("weirgate.yaml", policy.toString()), """
                record Head(String method, String target, String peer) implements RequestHead {
                    public List<String> header(String name) { return null; }
                }
                record Headers(Map<String, String> all) implements ResponseHeaders {
                    public Collection<String> get(String name) { return null; }
                    public void set(String name, String value) { all.put(name, value); }
                    public void add(String name, String value) { all.put(name, value); }
                }
                static int handle() { return 200; }
                static int send(int status, String contentType, Object body) { return status; }
                static int serve(RequestHead head, ResponseHeaders headers, String tier) throws Exception {
                    BLOCK
                    return status;
                }
                public static Object use() throws Exception {
                    List<String> seen = new ArrayList<>();
                    while (seen.size() < 3) {
                        Headers headers = new Headers(new HashMap<>());
                        int status = serve(new Head("GET", "/", "192.0.2.1"), headers, "pro");
                        seen.add(status + " " + headers.all().get("X-RateLimit-Remaining"));
                    }
                    return seen;
                }
                """)).isEqualTo(List.of("200 1", "200 0", "429 0"));
    }
}
