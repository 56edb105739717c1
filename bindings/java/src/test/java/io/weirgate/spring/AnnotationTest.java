package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Decision;
import io.weirgate.Limiter;
import java.net.http.HttpRequest.BodyPublishers;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Bean;
import org.springframework.stereotype.Controller;
import org.springframework.web.bind.annotation.CrossOrigin;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

class AnnotationTest {
    private static final CompletableFuture<String> ENTERED = new CompletableFuture<>();
    private static final CompletableFuture<String> RELEASED = new CompletableFuture<>();
    private static App app;

    interface Api {
        @GetMapping("/inherited")
        @RateLimit("1/hour")
        String inherited();
    }

    @RestController
    static class Methods implements Api {
        @Bean
        static RateLimitAttributes attributes() {
            return request -> Map.of("org", request.getHeader("X-Org") + "", "tier", request.getHeader("X-Tier") + "");
        }

        @Override
        public String inherited() {
            return "ok";
        }

        @GetMapping("/overload/1")
        @RateLimit("${test.rate}")
        void overloaded() {
        }

        @GetMapping("/overload/2")
        @RateLimit("${test.rate}")
        void overloaded(String query) {
        }

        @GetMapping("/org")
        @RateLimit(value = "2/hour", key = "org", tiers = "premium=3x")
        @RateLimit(value = "50/hour", key = "global")
        void byOrganisation() {
        }

        @GetMapping("/degrade")
        @RateLimit(value = "1/hour", degrade = "1")
        @CrossOrigin(exposedHeaders = "X-Own")
        String degrade(Decision decision) {
            return "degraded " + decision.degraded();
        }

        @GetMapping("/free")
        String free(Decision decision) {
            return decision.allowed() + " " + decision.limits();
        }

        @GetMapping("/async")
        @RateLimit(concurrency = "1")
        CompletableFuture<String> async() {
            ENTERED.complete("");
            return RELEASED;
        }

        @GetMapping("/async/once")
        @RateLimit("2/hour")
        CompletableFuture<String> asyncOnce() {
            return CompletableFuture.completedFuture("ok");
        }

        @GetMapping("/makes")
        String makesALimiter() {
            try {
                return "allowed " + Limiter.of("7/hour").check("ann").allowed();
            } catch (IllegalStateException mistake) {
                return mistake.getMessage();
            }
        }

        @GetMapping("/failures")
        @RateLimit(value = "2/hour", count = "failures")
        void failures(@RequestParam boolean fail) {
            if (fail) {
                throw new IllegalStateException("as asked");
            }
        }
    }

    @RestController
    @RateLimit("3/hour")
    static class Whole {
        @GetMapping("/whole/plain")
        void plain() {
        }

        @GetMapping("/whole/strict")
        @RateLimit("1/hour")
        void strict() {
        }
    }

    @Controller
    static class Forwarding {
        @GetMapping("/forward")
        String forward() {
            return "forward:/annotated";
        }
    }

    @BeforeAll
    static void start() {
        app = new App(List.of(Methods.class, Whole.class, Forwarding.class, Routes.class, App.Open.class),
                "test.rate=1/hour", "spring.main.lazy-initialization=true");
    }

    @AfterAll
    static void stop() {
        app.close();
    }

    @Test
    void anInterfacesLimitAppliesUnderTheMethodsName() {
        assertThat(app.get("/inherited").body()).isEqualTo("ok");
        var refused = app.get("/inherited");
        assertThat(refused.statusCode()).isEqualTo(429);
        assertThat(App.header(refused, "RateLimit-Policy")).matches("\"Methods.inherited-\\w+\";q=1;w=3600");
    }

    @Test
    void overloadsCountApart() {
        assertThat(app.statuses("/overload/1", "/overload/2", "/overload/1")).containsExactly(200, 200, 429);
    }

    @Test
    void aClassSharesOneCountWhichARefusedRequestLeavesAlone() {
        assertThat(app.statuses("/whole/strict", "/whole/strict", "/whole/strict")).containsExactly(200, 429, 429);
        assertThat(app.statuses("/whole/plain", "/whole/plain", "/whole/plain")).containsExactly(200, 200, 429);
    }

    @Test
    void repeatedLimitsUseTheApplicationsAttributes() {
        assertThat(app.remaining("/org", "X-Org", "a")).isEqualTo("1");
        assertThat(app.remaining("/org", "X-Org", "a")).isEqualTo("0");
        var premium = app.get("/org", "X-Org", "b", "X-Tier", "premium");
        assertThat(App.header(premium, "RateLimit"))
                .containsSubsequence("Organisation", ";r=5;", "Organisation", ";r=47;");
    }

    @Test
    void aHandlerSeesItsDecisionAndBrowsersCanReadARefusal() {
        assertThat(app.get("/free").body()).isEqualTo("true []");
        assertThat(app.get("/degrade").body()).isEqualTo("degraded false");
        assertThat(app.get("/degrade").body()).isEqualTo("degraded true");
        var refused = app.get("/degrade", "Origin", "https://example.com");
        assertThat(refused.statusCode()).isEqualTo(429);
        assertThat(App.header(refused, "Access-Control-Allow-Origin")).isEqualTo("*");
        assertThat(App.header(refused, "Access-Control-Expose-Headers")).contains("X-Own", "Retry-After");
    }

    @Test
    void anAsynchronousResponseHoldsItsSlotUntilItEnds() {
        var held = app.send("GET", "/async", BodyPublishers.noBody());
        App.eventually(ENTERED::isDone);
        assertThat(app.statuses(Collections.nCopies(5, "/async").toArray(String[]::new))).containsOnly(429);
        RELEASED.complete("done");
        assertThat(held.join().body()).isEqualTo("done");
        App.eventually(() -> app.get("/async").statusCode() == 200);
    }

    @Test
    void eachDispatchOfARequestIsChargedOnce() {
        assertThat(app.statuses("/async/once", "/async/once", "/async/once")).containsExactly(200, 200, 429);
        assertThat(List.of(app.remaining("/forward"), app.remaining("/annotated"))).containsExactly("2", "1");
    }

    @Test
    void aLimiterThatEachRequestMakesIsAnError() {
        assertThat(app.get("/makes").body()).isEqualTo("allowed true");
        assertThat(app.get("/makes").body()).contains("inside a handler");
    }

    @Test
    void anExceptionIsAFailure() {
        for (int turn = 0; turn < 3; turn++) {
            App.eventually(() -> app.remaining("/failures?fail=false").equals("1"));
        }
        for (int turn = 0; turn < 2; turn++) {
            App.eventually(() -> app.get("/failures?fail=true").statusCode() == 500);
        }
        assertThat(app.get("/failures?fail=false").statusCode()).isEqualTo(429);
    }
}
