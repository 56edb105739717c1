package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Decision;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.http.HttpRequest.BodyPublishers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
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

    private String policy(String text) throws IOException {
        Path next = Files.writeString(folder.resolve("next"), text);
        return "weirgate.policy=" + Files.move(next, folder.resolve("policy.yaml"), StandardCopyOption.ATOMIC_MOVE);
    }

    @Test
    void oneLimitCoversEveryRouteAndABeanCanAnswerRefusals() {
        try (App app = new App(Polite.class, "weirgate.limit=2/hour, 100/24h", "weirgate.headers=x-ratelimit")) {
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
    void oneSettingSwitchesEveryLimitOff() {
        for (String setting : List.of("weirgate.enabled=false", "weirgate.testing=off")) {
            try (App app = new App(Routes.class, "weirgate.limit=0/hour", setting)) {
                assertThat(app.statuses("/a")).containsExactly(200);
                assertThat(app.remaining("/annotated")).isEmpty();
            }
        }
    }
}
