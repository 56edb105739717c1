package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Decision;
import io.weirgate.Limiter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.http.HttpRequest.BodyPublishers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.context.annotation.Bean;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;

class FilterTest {
    @TempDir
    Path folder;

    @RestController
    static class Polite extends Routes {
        @Bean
        static RefusalHandler refusals() {
            return (request, response, decision) -> response.getWriter().print("wait for " + decision.deniedBy());
        }

        @GetMapping("/both")
        @RateLimit(value = "9/hour", name = "route")
        String both(Decision decision) {
            return decision.limits().size() + " " + decision.binding().orElseThrow().name();
        }
    }

    @RestController
    static class Bodies {
        @RequestMapping("/up")
        void upload(HttpServletRequest request) throws IOException {
            request.getInputStream().readAllBytes();
        }

        @GetMapping("/down/stream")
        byte[] stream() {
            return new byte[300];
        }

        @GetMapping("/down/writer")
        void writer(HttpServletResponse response) throws IOException {
            response.setCharacterEncoding("UTF-8");
            response.getWriter().print("é".repeat(100));
        }

        @GetMapping("/down/none")
        void none() {
        }
    }

    @RestController
    static class Queued {
        @GetMapping("/queued")
        @RateLimit(value = "1/2h", algorithm = "leaky_bucket", queue = "2", name = "route")
        long queued(Decision decision) {
            return decision.delayMs();
        }
    }

    private String policy(String text) throws IOException {
        Path next = Files.writeString(folder.resolve("next"), text);
        return "weirgate.policy=" + Files.move(next, folder.resolve("policy.yaml"), StandardCopyOption.ATOMIC_MOVE);
    }

    @Test
    void oneLimitCoversEveryRouteAndABeanCanAnswerRefusals() {
        try (App app = new App(Polite.class, "weirgate.limit=2/hour, 100/24h", "weirgate.headers=x-ratelimit",
                "weirgate.name=default")) {
            var both = app.get("/both");
            assertThat(both.body()).startsWith("3 default");
            assertThat(both.headers().map()).doesNotContainKey("RateLimit");
            assertThat(both.headers().allValues("Access-Control-Expose-Headers")).hasSize(1);
            assertThat(app.statuses("/no/such/route")).containsExactly(404);
            var refused = app.get("/a");
            assertThat(refused.statusCode()).isEqualTo(429);
            assertThat(refused.body()).isEqualTo("wait for [default]");
            assertThat(App.header(refused, "Retry-After")).isNotEmpty();
            assertThat(app.bean(Weirgate.class).metrics()).contains("weirgate_");
        }
    }

    @Test
    void propertiesReadAsPeopleTypeThem() {
        try (App app = new App(Routes.class, "weirgate.limit=100/s,1,000/hour ", "weirgate.store=memory ")) {
            assertThat(App.header(app.get("/a"), "RateLimit-Policy")).contains("q=100;w=1,", "q=1000;w=3600");
        }
    }

    @Test
    void aReloadedPolicyReadsItsNewHeaders() throws IOException {
        try (App app = new App(Routes.class, policy("rules: [{name: a, limit: 7/hour}]"))) {
            assertThat(app.remaining("/a")).isEqualTo("6");
            policy("rules: [{name: b, limit: 900/240h, key: header.x-org}]");
            App.eventually(() -> App.header(app.get("/a"), "X-RateLimit-Limit").equals("900"));
            assertThat(List.of("a", "b", "a")).map(org -> app.remaining("/a", "X-Org", org))
                    .containsExactly("899", "899", "898");
        }
    }

    @Test
    void bodiesAreChargedTheirSize() throws IOException {
        String rules = """
                rules:
                  - {name: up, match: {path: /up}, cost: request_bytes, limit: 1000/2400h}
                  - {name: down, match: {path: /down/**}, cost: response_bytes, limit: 1000/2400h}
                """;
        try (App app = new App(Bodies.class, policy(rules))) {
            app.send("POST", "/up", BodyPublishers.ofByteArray(new byte[100])).join();
            app.send("POST", "/up", BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(new byte[250]))).join();
            App.eventually(() -> app.remaining("/up").equals("650"));
            assertThat(app.get("/down/stream").body()).hasSize(300);
            assertThat(app.get("/down/writer").body()).isEqualTo("é".repeat(100));
            App.eventually(() -> app.remaining("/down/none").equals("500"));
        }
    }

    @Test
    void theDelaysOfStackedLimitsAreEachWaitedAndAddUp() throws IOException {
        String rules = "rules: [{name: site, algorithm: leaky_bucket, limit: 1/7199s, queue: 2}]";
        try (App app = new App(Queued.class, policy(rules))) {
            assertThat(app.get("/queued").body()).isEqualTo("0");
            // The filter's turn now comes within one second, and the annotation's one second after that.
            Limiter.advanceClock(Duration.ofSeconds(7198));
            long started = System.nanoTime();
            long delay = Long.parseLong(app.get("/queued").body());
            assertThat(delay).isBetween(1001L, 2000L);
            assertThat(Duration.ofNanos(System.nanoTime() - started).toMillis()).isGreaterThanOrEqualTo(delay);
        }
    }

    @Test
    void aMatchFitsUnderAContextPathAndAServletPath() throws IOException {
        String rules = """
                rules:
                  - {name: a, match: {path: /a}, limit: 5/hour}
                  - {name: b, match: {path: /api/b}, limit: 6/hour}
                  - {name: c, match: {path: /shop/api/c}, limit: 7/hour}
                """;
        String context = "server.servlet.context-path=/shop";
        try (App app = new App(Routes.class, policy(rules), context, "spring.mvc.servlet.path=/api")) {
            assertThat(List.of("/shop/api/a", "/shop/api/b", "/shop/api/c")).map(app::remaining)
                    .containsExactly("4", "5", "6");
            var respelt = app.statuses("/%73hop/api/a", "/shop/%61pi/a", "/shop;x=1/api;y=2/a");
            assertThat(app.remaining("/shop/api/a")).as("after %s", respelt).isEqualTo("0");
            assertThat(app.remaining("/shop/api/d")).isEmpty();
        }
    }

    @Test
    void exemptRequestsMeetNeitherTheFilterNorAnAnnotation() {
        try (App app = new App(Routes.class, "weirgate.limit=0/hour", "weirgate.exempt=/a, /annotated,192.0.2.0/24")) {
            assertThat(app.statuses("/a", "/annotated", "/b")).containsExactly(200, 200, 429);
            assertThat(app.remaining("/annotated")).isEmpty();
        }
        try (App app = new App(Routes.class, "weirgate.limit=0/hour", "weirgate.exempt[0]=/b",
                "weirgate.exempt[1].path=/a", "weirgate.exempt[1].header.x-probe=*")) {
            assertThat(app.statuses("/a", "/b")).containsExactly(429, 200);
            assertThat(app.get("/a", "X-Probe", "1").statusCode()).isEqualTo(200);
        }
    }

    @Test
    void browsersReadRefusalsAndTheirPreflightsCountApart() {
        try (App app = new App(Routes.class, "weirgate.limit=0/hour", "weirgate.cors=https://app.example",
                "weirgate.preflight=1/hour", "weirgate.refusal.status=402", "weirgate.refusal.body=wait {wait}")) {
            var refused = app.get("/a", "Origin", "https://app.example");
            assertThat(refused.statusCode() + " " + refused.body()).isEqualTo("402 wait unknown");
            assertThat(App.header(refused, "Access-Control-Allow-Origin")).isEqualTo("https://app.example");
            String[] asks = {"Origin", "https://app.example", "Access-Control-Request-Method", "GET"};
            var preflight = app.send("OPTIONS", "/a", BodyPublishers.noBody(), asks).join();
            assertThat(App.header(preflight, "RateLimit-Policy")).isEqualTo("\"preflight\";q=1;w=3600");
        }
    }

    @Test
    void oneSettingSwitchesEveryLimitOff() {
        for (String setting : List.of("weirgate.enabled=false", "weirgate.testing=off")) {
            try (App app = new App(Routes.class, "weirgate.limit=0/hour", setting)) {
                assertThat(app.statuses("/a")).containsExactly(200);
                assertThat(app.remaining("/annotated")).isEmpty();
            }
        }
    }
}
