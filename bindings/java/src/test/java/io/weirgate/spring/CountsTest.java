package io.weirgate.spring;

import static org.assertj.core.api.Assertions.assertThat;

import io.weirgate.Limiter;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Whose count it is, across restarts on one store. */
class CountsTest {
    @TempDir
    Path folder;

    /** What remains of the filter's limit, the annotation's and a plain limiter's, after one more request each. */
    private List<String> remaining(String application, String limit, String... more) {
        String store = "file:" + folder;
        List<String> properties = new ArrayList<>(List.of(more));
        properties.addAll(List.of(
                "spring.application.name=" + application, "weirgate.limit=" + limit, "weirgate.store=" + store));
        try (App app = new App(Routes.class, properties.toArray(String[]::new))) {
            Limiter limiter = Limiter.of(Map.of("limit", "10/month", "store", store));
            long plain = limiter.check("ann").remaining().orElseThrow();
            return List.of(app.remaining("/a"), app.remaining("/annotated"), Long.toString(plain));
        }
    }

    @Test
    void applicationsCountApartUnlessTheyShareANameAndARaisedLimitKeepsItsCount() {
        assertThat(remaining("shop", "10/month")).containsExactly("9", "2", "9");
        assertThat(remaining("shop", "11/month")).containsExactly("8", "1", "8");
        assertThat(remaining("blog", "10/month")).containsExactly("9", "2", "9");
        assertThat(remaining("one", "10/month", "weirgate.name=all")).containsExactly("9", "2", "9");
        assertThat(remaining("two", "10/month", "weirgate.name=all")).containsExactly("7", "2", "9");
    }
}
