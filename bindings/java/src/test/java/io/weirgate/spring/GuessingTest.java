package io.weirgate.spring;

import static io.weirgate.spring.App.basic;
import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Limiter;
import jakarta.servlet.ServletException;
import jakarta.servlet.http.HttpServletRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.annotation.Bean;
import org.springframework.security.authentication.AuthenticationManager;
import org.springframework.security.authentication.AuthenticationProvider;
import org.springframework.security.authentication.BadCredentialsException;
import org.springframework.security.authentication.ProviderManager;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.authentication.configuration.AuthenticationConfiguration;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.Authentication;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.servlet.config.annotation.EnableWebMvc;

class GuessingTest {
    private static final AtomicInteger CHECKS = new AtomicInteger();
    private static final String FAILURES = "weirgate.policy=classpath:failures.yaml";
    private static volatile CompletableFuture<?> mayCheck;

    static class Passwords implements AuthenticationProvider {
        @Override
        public Authentication authenticate(Authentication given) {
            CHECKS.incrementAndGet();
            mayCheck.join();
            if (!given.getCredentials().equals("right")) {
                throw new BadCredentialsException("wrong");
            }
            return UsernamePasswordAuthenticationToken.authenticated(given.getName(), null, List.of());
        }

        @Override
        public boolean supports(Class<?> type) {
            return true;
        }
    }

    static class Secured {
        @Bean
        SecurityFilterChain signIn(HttpSecurity http) throws Exception {
            http.formLogin(form -> form.loginProcessingUrl("/enter").passwordParameter("word"));
            return http.httpBasic(Customizer.withDefaults()).csrf(csrf -> csrf.disable()).build();
        }
    }

    /** As Spring Security's manual shows it. Such a manager publishes no events. */
    static class OwnManager {
        @Bean
        AuthenticationManager manager() {
            return new ProviderManager(new Passwords());
        }
    }

    @EnableWebMvc
    static class OwnMvc extends Passwords {
    }

    @RestController
    record JsonSignIn(AuthenticationConfiguration security) {
        @PostMapping("/session")
        @RateLimit(value = "2/hour", key = "ip", count = "failures")
        boolean signIn(String secret) throws Exception {
            try {
                security.getAuthenticationManager().authenticate(new UsernamePasswordAuthenticationToken("a", secret));
                return true;
            } catch (BadCredentialsException wrong) {
                return false;
            }
        }
    }

    @RestController
    static class Page {
        @PostMapping(path = "/form", produces = "text/html")
        @RateLimit(value = "5/hour", key = "ip", count = "failures", clearOnSuccess = true)
        String signIn(String secret, HttpServletRequest request) {
            try {
                if (!secret.isEmpty()) {
                    request.login("ann", secret);
                }
                return "a page";
            } catch (ServletException wrong) {
                return "the same page";
            }
        }
    }

    @BeforeEach
    void reset() {
        CHECKS.set(0);
        mayCheck = CompletableFuture.completedFuture(null);
    }

    private static List<Integer> forms(App app, String target, String field, String... passwords) {
        return Stream.of(passwords).map(it -> app.post(target, "username=ann&" + field + it).statusCode()).toList();
    }

    @Test
    void aRefusedAddressHasNoPasswordChecked() {
        List<Class<?>> sources = List.of(Routes.class, Secured.class, Passwords.class);
        try (App app = new App(sources, "weirgate.limit=3/hour", "weirgate.exempt=/static")) {
            for (String target : List.of("/a", "/static", "/actuator/health")) {
                assertThat(app.get(target, basic("ann:wrong")).statusCode()).isEqualTo(401);
            }
            CHECKS.set(0);
            for (String target : List.of("/a", "/static", "/actuator/health")) {
                assertThat(app.get(target, basic("ann:right")).statusCode()).isEqualTo(429);
            }
            assertThat(forms(app, "/enter", "word=", "wrong", "right")).containsOnly(429);
            String[] preflight = {"Origin", "https://app.example", "Access-Control-Request-Method", "GET",
                "Authorization", basic("ann:right")[1]};
            var disguised = app.send("OPTIONS", "/a", BodyPublishers.noBody(), preflight).join();
            assertThat(disguised.statusCode()).isEqualTo(429);
            assertThat(CHECKS).hasValue(0);
            assertThat(app.statuses("/static", "/actuator/health")).containsOnly(200);

            Limiter.forgetMemory();
            mayCheck = new CompletableFuture<>();
            var guesses = IntStream.range(0, 12)
                    .mapToObj(guess -> app.send("GET", "/a", BodyPublishers.noBody(), basic("ann:" + guess)))
                    .toList();
            App.eventually(() -> CHECKS.get() + guesses.stream().filter(CompletableFuture::isDone).count() == 12);
            assertThat(CHECKS).as("guesses sent in parallel").hasValue(3);
            mayCheck.complete(null);
            assertThat(guesses).filteredOn(guess -> guess.join().statusCode() == 429).hasSize(9);
        }
    }

    @ParameterizedTest
    @ValueSource(classes = {OwnManager.class, OwnMvc.class})
    void aRedirectAfterAWrongPasswordIsAFailure(Class<?> setup) {
        int order = setup == OwnManager.class ? -200 : 0;
        try (App app = new App(List.of(Secured.class, setup), FAILURES, "weirgate.filter-order=" + order)) {
            for (int turn = 0; turn < 3; turn++) {
                App.eventually(() -> App.header(app.post("/enter", "word=right"), "X-RateLimit-Remaining").equals("1"));
            }
            for (int turn = 0; turn < 2; turn++) {
                App.eventually(() -> app.post("/enter", "word=wrong").statusCode() == 302);
            }
            assertThat(forms(app, "/enter", "word=", "right", "right", "right")).containsOnly(429);
        }
    }

    @Test
    void onlyATrueSignInClearsFailures() {
        try (App app = new App(List.of(Page.class, Secured.class, Passwords.class))) {
            forms(app, "/form", "secret=", "wrong", "wrong", "");
            for (int turn = 0; turn < 3; turn++) {
                App.eventually(() -> App.header(app.post("/form", "secret="), "X-RateLimit-Remaining").equals("2"));
            }
            forms(app, "/form", "secret=", "right");
            App.eventually(() -> App.header(app.post("/form", "secret="), "X-RateLimit-Remaining").equals("4"));
        }
    }

    @Test
    void aControllerThatAnswers200ToAWrongPasswordHasFailed() {
        try (App app = new App(List.of(JsonSignIn.class, Secured.class, Passwords.class))) {
            for (String body : List.of("true", "true", "true", "false", "false")) {
                String form = body.equals("true") ? "secret=right" : "secret=wrong";
                App.eventually(() -> app.post("/session", form).body().equals(body));
            }
            assertThat(forms(app, "/session", "secret=", "right", "right", "right")).containsOnly(429);
        }
    }
}
